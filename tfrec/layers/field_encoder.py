"""Raw feature values to codes and numbers, in the graph."""

from collections.abc import Mapping

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.features.fields import FIRST_CODE, TEXT_BUCKETS, UNKNOWN, Field, Group
from tfrec.features.statistics import MS_PER_DAY
from tfrec.layers.base import Tensors
from tfrec.layers.folding import split, units
from tfrec.layers.lookup import StringLookup, string_tensor
from tfrec.layers.tensors import as_float, join, pad_to

# Times are days from here, which float32 holds to within a minute for decades.
_EPOCH_MS = 1_700_000_000_000
_TEXT_CHARACTERS, _ROWS_AT_ONCE = 256, 250_000
_UNSET = {"number": np.float32("nan"), "time": np.int64(0)}


def unset_value(kind: str) -> tf.Tensor:
    """What stands for "missing" in a raw tensor of this feature type."""
    return tf.constant(_UNSET.get(kind, ""))


def raw_tensor(values: pl.Series) -> tf.Tensor:
    """A checked table's column as a request would send it."""
    if values.dtype == pl.String:
        return string_tensor(values)
    return tf.constant((values.fill_null(0) if values.dtype == pl.Int64 else values.cast(pl.Float32)).to_numpy())


def days(time: tf.Tensor) -> tf.Tensor:
    return as_float(tf.cast(time - _EPOCH_MS, tf.float64) / MS_PER_DAY)


def signed_log(values: tf.Tensor) -> tf.Tensor:
    return tf.sign(values) * tf.math.log1p(tf.abs(values))


class FieldEncoder:
    """One group's raw columns [M] to `codes` [M, slots] and `numbers` [M, fields], NaN where missing."""

    def __init__(self, group: Group, fields: list[Field], vocabularies: Mapping[str, pl.Series]) -> None:
        self.fields = fields
        self._lookups = {}
        for field in fields:
            if field.at_least:
                values = vocabularies[f"{group}/{field.name}"]
                self._lookups[field.name] = StringLookup(values, np.arange(len(values)) + FIRST_CODE)

    def _codes(self, field: Field, raw: tf.Tensor) -> tf.Tensor:
        if field.type == "text":
            values = pad_to(units(raw, _TEXT_CHARACTERS), field.slots)
            codes = tf.cast(tf.strings.to_hash_bucket_fast(values, TEXT_BUCKETS), tf.int32) + FIRST_CODE
        else:
            if field.type == "tags" or field.first_tag:
                values = tf.strings.strip(pad_to(split(raw, ",", field.slots), field.slots))
            else:
                values = (tf.strings.substr(raw, 0, field.prefix) if field.prefix else raw)[:, None]
            codes = tf.maximum(self._lookups[field.name](values), UNKNOWN)
        return codes * tf.cast(values != "", tf.int32)

    def __call__(self, raw: Tensors, like: tf.Tensor) -> Tensors:
        """`like` [M] gives the size when the group has no columns."""
        codes, numbers = [], []
        for field in self.fields:
            values = raw[field.column]
            if field.discrete:
                codes.append(self._codes(field, values))
            elif field.type == "time":
                numbers.append(tf.where(values != 0, days(values), np.nan)[:, None])
            else:
                numbers.append(tf.where(tf.math.is_finite(values), signed_log(values), np.nan)[:, None])
        return {"codes": join(codes, like, tf.int32), "numbers": join(numbers, like)}

    def table(self, frame: pl.DataFrame) -> dict[str, np.ndarray]:
        """Encodes a whole table, a part at a time: TensorFlow keeps the memory that it has once needed."""
        parts = [
            self._part(frame[start : start + _ROWS_AT_ONCE]) for start in range(0, frame.height or 1, _ROWS_AT_ONCE)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _part(self, frame: pl.DataFrame) -> Tensors:
        raw = {}
        for column in dict.fromkeys(field.column for field in self.fields):
            # Converting each distinct string once is far quicker than converting every row's.
            distinct = frame[column].unique()
            places = frame[column].replace_strict(distinct, range(len(distinct)), return_dtype=pl.Int32)
            raw[column] = tf.gather(raw_tensor(distinct), places.to_numpy())
        return self(raw, tf.zeros(frame.height))
