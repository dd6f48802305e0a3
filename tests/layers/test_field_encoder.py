import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.features.fields import FIRST_CODE, MISSING, UNKNOWN, Field
from tfrec.features.statistics import MS_PER_DAY
from tfrec.layers.field_encoder import FieldEncoder, unset_value

A, B = FIRST_CODE, FIRST_CODE + 1


def encoder(kind, vocabulary=None, **details):
    field = Field(name="x", column="x", type=kind, at_least=[len(vocabulary)] if vocabulary else [], **details)
    return FieldEncoder("item", [field], {"item/x": pl.Series(vocabulary, dtype=pl.String)})


def codes(encoder, values):
    return encoder.table(pl.DataFrame({"x": values}, {"x": pl.String}))["codes"].tolist()


def test_missing_and_unknown_are_values_of_their_own():
    assert codes(encoder("category", ["a", "b"]), ["b", None, "z", "a", "b"]) == [[B], [MISSING], [UNKNOWN], [A], [B]]


def test_tags_are_cut_or_padded_to_their_slots():
    values = ["b,a,z", "z, a", "a", None]
    assert codes(encoder("tags", ["a", "b"], slots=2), values) == [[B, A], [UNKNOWN, A], [A, MISSING], [MISSING] * 2]
    assert codes(encoder("category", ["a", "b"], first_tag=True), values) == [[B], [UNKNOWN], [A], [MISSING]]


def test_a_geohash_is_looked_up_by_its_prefix():
    assert codes(encoder("geohash", ["wx4"], prefix=3), ["wx4g0e", "wx5g0e", "w", None]) == [
        [A],
        [UNKNOWN],
        [UNKNOWN],
        [MISSING],
    ]


def test_text_is_folded_and_hashed():
    (red, shoe, padding), other, missing = codes(encoder("text", slots=3), ["Red shoes", "shoe", None])
    assert red != shoe and min(red, shoe) >= FIRST_CODE
    assert [padding, *other, *missing] == [MISSING, shoe, *[MISSING] * 5]


def test_numbers_pass_through_a_signed_log():
    found = encoder("number").table(pl.DataFrame({"x": [9.0, None, -9.0, 0.0, np.inf, np.nan, 9.0]}))["numbers"]
    np.testing.assert_allclose(found[:, 0], np.log([10, np.nan, 0.1, 1, np.nan, np.nan, 10]), rtol=1e-6)


def test_times_are_days_and_keep_their_minutes():
    start = 1_800_000_000_000
    found = encoder("time").table(pl.DataFrame({"x": [start, start + MS_PER_DAY + 60_000, None]}))["numbers"][:, 0]
    np.testing.assert_allclose((found - found[0]) * 1440, [0, 1441, np.nan], atol=0.2)


def test_an_unset_value_in_a_request_is_missing():
    for kind in ("category", "tags", "text", "number", "time"):
        found = encoder(kind, ["a"] if kind in ("category", "tags") else None)(
            {"x": unset_value(kind)[None]}, tf.zeros(1)
        )
        assert found["codes"].numpy().tolist() == [[MISSING]] or np.isnan(found["numbers"]).tolist() == [[True]]


def test_a_column_without_values_and_a_group_without_fields():
    assert codes(encoder("category", ["a"]), [None, None]) == [[MISSING]] * 2
    nothing = FieldEncoder("scene", [], {}).table(pl.DataFrame({"other": [1, 2]}))
    assert nothing["codes"].shape == nothing["numbers"].shape == (2, 0)
