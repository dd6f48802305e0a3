"""Examples a second of MGDSPR (Li et al., KDD 2021), transcribed line by line on stock Keras layers, on Beauty.

Beauty has one action and no shops, so the long-term branch has one row per attribute and three attributes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from beauty_examples import Beauty, read_beauty
from fit_speed import fit_speed

layers = tf.keras.layers
Tensors = dict[str, tf.Tensor]

DIM = 128
HEADS = 8
TEMPERATURE = 2.0
NEGATIVES = 4096
HARD_NEGATIVES = 684
BATCH_SIZE = 256
MASKED = -1e9
STEPS_PER_EPOCH = 2


def masked_mean(vectors: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    weights = tf.cast(real, tf.float32)[..., None]
    return tf.math.divide_no_nan(tf.reduce_sum(vectors * weights, axis=-2), tf.reduce_sum(weights, axis=-2))


def pooled(embedding: layers.Embedding, numbers: tf.Tensor) -> tf.Tensor:
    return masked_mean(embedding(numbers), numbers > 0)


def attend(queries: tf.Tensor, rows: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """softmax(queries rows^T) rows."""
    scores = tf.where(real[:, None], tf.matmul(queries, rows, transpose_b=True), MASKED)
    return tf.matmul(tf.nn.softmax(scores), rows)


def attend_with_zero(queries: tf.Tensor, rows: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    return attend(queries, tf.pad(rows, [[0, 0], [1, 0], [0, 0]]), tf.pad(real, [[0, 0], [1, 0]], constant_values=True))


def multi_head_attention() -> layers.MultiHeadAttention:
    return layers.MultiHeadAttention(HEADS, DIM // HEADS)


def table_for(*numbers: np.ndarray) -> layers.Embedding:
    return layers.Embedding(max(int(each.max()) for each in numbers) + 1, DIM)


class Transformer(layers.Layer):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.positions = self.add_weight("positions", (length, DIM), initializer="uniform")
        self.attention = multi_head_attention()
        self.expand, self.contract = layers.Dense(2 * DIM, "relu"), layers.Dense(DIM)
        self.first_norm, self.second_norm = layers.LayerNormalization(), layers.LayerNormalization()

    def call(self, words: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        states = words + self.positions
        states = self.first_norm(states + self.attention(states, states, attention_mask=real[:, None]))
        return self.second_norm(states + self.contract(self.expand(states)))


class Mgdspr(tf.keras.Model):
    def __init__(self, beauty: Beauty) -> None:
        super().__init__()
        self.items = {name: tf.constant(values) for name, values in beauty.items.items()}
        self.queries = {name: tf.constant(values) for name, values in beauty.queries.items()}
        self.item_count = len(beauty.items["title"]) - 1
        shares = np.bincount(beauty.examples["item"], minlength=self.item_count + 1) / len(beauty.examples["item"])
        self.log_q = tf.constant(np.log(BATCH_SIZE * shares + NEGATIVES / self.item_count), tf.float32)

        self.words = table_for(beauty.items["title"], beauty.queries["words"])
        self.characters, self.pairs = table_for(beauty.queries["characters"]), table_for(beauty.queries["pairs"])
        self.transformer = Transformer(beauty.queries["words"].shape[1])
        self.ids = layers.Embedding(self.item_count + 1, DIM)
        self.attributes = {name: table_for(beauty.items[name]) for name in ("category", "department", "brand")}
        self.join = layers.Dense(DIM)
        self.lstms = [layers.LSTM(DIM, dropout=0.2, return_sequences=True) for _ in range(2)]
        self.realtime_attention, self.short_term_attention = multi_head_attention(), multi_head_attention()
        self.cls = self.add_weight("cls", (1, 1, DIM), initializer="uniform")
        self.fusion = multi_head_attention()
        self.title_map = layers.Dense(DIM, "tanh", use_bias=False)

    def query_unit(self, query: tf.Tensor, past_queries: tf.Tensor) -> tf.Tensor:
        words = tf.gather(self.queries["words"], query)
        word_vectors = self.words(words)
        q_1gram = pooled(self.characters, tf.gather(self.queries["characters"], query))
        q_2gram = pooled(self.pairs, tf.gather(self.queries["pairs"], query))
        q_seg = masked_mean(word_vectors, words > 0)
        q_seg_seq = masked_mean(self.transformer(word_vectors, words > 0), words > 0)
        q_his = pooled(self.words, tf.gather(self.queries["words"], past_queries))
        q_his_seq = attend(q_seg[:, None], q_his, past_queries > 0)[:, 0]
        granularities = [q_1gram, q_2gram, q_seg, q_seg_seq, q_his_seq]
        return tf.stack([*granularities, tf.add_n(granularities)], axis=1)

    def attribute(self, name: str, items: tf.Tensor) -> tf.Tensor:
        return self.ids(items) if name == "id" else self.attributes[name](tf.gather(self.items[name], items))

    def past_items(self, items: tf.Tensor) -> tf.Tensor:
        return self.join(tf.concat([self.attribute(name, items) for name in ("id", *self.attributes)], axis=-1))

    def realtime(self, q_mgs: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        # Padding comes last and attention ignores it, so the LSTMs can do without the cost of a mask.
        states, real = self.past_items(items), items > 0
        for lstm in self.lstms:
            states += lstm(states)
        return attend_with_zero(q_mgs, self.realtime_attention(states, states, attention_mask=real[:, None]), real)

    def short_term(self, q_mgs: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        states, real = self.past_items(items), items > 0
        return attend_with_zero(q_mgs, self.short_term_attention(states, states, attention_mask=real[:, None]), real)

    def long_term(self, q_mgs: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        real = items > 0
        bought = [masked_mean(self.attribute(name, items), real) for name in ("id", "category", "brand")]
        any_bought = tf.reduce_any(real, axis=1, keepdims=True)
        return tf.add_n([attend_with_zero(q_mgs, mean[:, None], any_bought) for mean in bought])

    def user_tower(self, batch: Tensors) -> tf.Tensor:
        q_mgs = self.query_unit(batch["query"], batch["past_queries"])
        h_real = self.realtime(q_mgs, batch["realtime"])
        h_short = self.short_term(q_mgs, batch["short_term"])
        h_long = self.long_term(q_mgs, batch["long_term"])
        cls = tf.tile(self.cls, [BATCH_SIZE, 1, 1])
        return self.fusion(cls, tf.concat([cls, q_mgs, h_real, h_short, h_long], axis=1))[:, 0]

    def item_tower(self, items: tf.Tensor) -> tf.Tensor:
        return self.ids(items) + self.title_map(pooled(self.words, tf.gather(self.items["title"], items)))

    def call(self, batch: Tensors) -> tf.Tensor:
        """Adds the sampled softmax loss, and returns the user vectors."""
        users = self.user_tower(batch)
        sampled = tf.random.uniform([NEGATIVES], 1, self.item_count + 1, tf.int32)
        candidates = tf.concat([batch["item"], sampled], axis=0)
        vectors = self.item_tower(candidates)
        scores = tf.matmul(users, vectors, transpose_b=True)
        own_column = tf.eye(BATCH_SIZE, BATCH_SIZE + NEGATIVES, dtype=tf.bool)
        negative_scores = tf.where(batch["item"][:, None] == candidates, MASKED, scores)

        hard = tf.gather(vectors, tf.math.top_k(negative_scores, HARD_NEGATIVES, sorted=False).indices)
        share = tf.random.uniform([BATCH_SIZE, HARD_NEGATIVES, 1], 0.4, 0.6)
        mixed = share * vectors[:BATCH_SIZE, None] + (1 - share) * hard
        mixed_logits = tf.linalg.matvec(mixed, users) / TEMPERATURE

        logits = tf.where(own_column, scores, negative_scores) / TEMPERATURE - tf.gather(self.log_q, candidates)
        logits = tf.concat([logits, mixed_logits], axis=1)
        self.add_loss(tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(BATCH_SIZE), logits)))
        return users


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="stands in for --data if that is not given")
    parser.add_argument("--data", type=Path, help="a folder with beauty/ inside")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()

    tf.keras.utils.set_random_seed(0)
    # Every step has the same shapes, so a sample trains at the speed of the whole split.
    beauty = read_beauty((arguments.data or arguments.work) / "beauty", rows=100 * BATCH_SIZE)
    batches = tf.data.Dataset.from_tensor_slices(beauty.examples).batch(BATCH_SIZE, drop_remainder=True)
    model = Mgdspr(beauty)
    model.compile(tf.keras.optimizers.legacy.Adagrad(0.1, global_clipnorm=3.0))
    print(json.dumps(fit_speed(model, batches.repeat().prefetch(2), BATCH_SIZE, STEPS_PER_EPOCH, arguments.seconds)))


if __name__ == "__main__":
    main()
