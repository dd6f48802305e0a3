"""MGDSPR's multi-granular query unit."""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from tfrec.layers.attention import SelfAttention, ZeroAttention
from tfrec.layers.base import Layer
from tfrec.layers.dense import MLP
from tfrec.layers.embedding import Table
from tfrec.layers.tensors import masked_mean
from tfrec.layers.tokenizer import CHARACTER_BUCKETS, QUERY_WORDS


class Transformer(Layer):
    """One encoder layer with learned positions, on [B, L, width]."""

    def __init__(self, width: int, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.heads = width, heads
        self.positions = self.add_weight("positions", (QUERY_WORDS, width), initializer="random_normal")
        self.attention = SelfAttention(width, heads)
        self.feed_forward = MLP([2 * width], width)
        self.norm = keras.layers.UnitNormalization()

    def call(self, words: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        states = self.norm(self.attention(words + self.positions[: tf.shape(words)[1]], real))
        return self.norm(states + self.feed_forward(states))


class QueryUnit(Layer):
    """`Q_mgs` [B, granularities, width], one row for each of those chosen:

        characters  q_1gram   = mean of the character embeddings
        pairs       q_2gram   = mean of the embeddings of adjacent character pairs
        words       q_seg     = mean of the word embeddings
        sequence    q_seg_seq = mean of Transformer(word embeddings)
        history     q_his_seq = softmax(q_seg Q_his^T) Q_his
        mix         q_mix     = the sum of the others

    Word embeddings are shared with the item tower, so they and `Q_his` come in as vectors, with masks.
    """

    def __init__(self, width: int, heads: int, granularities: list[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.heads, self.granularities = width, heads, granularities
        self.tables = {
            name: Table(CHARACTER_BUCKETS, width) for name in ("characters", "pairs") if name in granularities
        }
        self.transformer = Transformer(width, heads) if "sequence" in granularities else None
        self.history_attention = ZeroAttention(zero_vector=False)

    def call(self, query: dict[str, tf.Tensor]) -> tf.Tensor:
        """`query` has ids `characters` and `pairs`, vectors `words` and `history`, and `real_words`, `real_history`."""
        rows = {"words": masked_mean(query["words"], query["real_words"])}
        rows |= {name: table.means(query[name]) for name, table in self.tables.items()}
        if self.transformer:
            rows["sequence"] = masked_mean(self.transformer(query["words"], query["real_words"]), query["real_words"])
        if "history" in self.granularities:
            rows["history"] = self.history_attention(rows["words"][:, None], query["history"], query["real_history"])[
                :, 0
            ]
        chosen = [rows[name] for name in self.granularities if name != "mix"]
        return tf.stack(chosen + ([tf.add_n(chosen)] if "mix" in self.granularities else []), axis=1)
