from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from tfrec.data.arranging import arrange
from tfrec.data.grouping import encode, group_minimum, stable_order


@pytest.mark.parametrize("largest", [1, 5, 2**40, 2**61])
def test_the_order_is_numpys_even_when_value_and_index_do_not_fit_one_word(largest):
    rng = np.random.default_rng(0)
    first, second = rng.choice(rng.integers(-largest, largest, 20), (2, 1000))
    np.testing.assert_array_equal(stable_order(first, second), np.lexsort([second, first]))


def test_a_group_may_be_scattered():
    values, *keys = np.random.default_rng(0).integers([[1000], [4], [2]], size=(3, 200))
    expected = [values[(keys[0] == one) & (keys[1] == other)].min() for one, other in zip(*keys, strict=True)]
    assert group_minimum(values, *keys).tolist() == expected


def test_codes_follow_first_appearance():
    codes, values = encode(pl.Series([None, "b", "b", None, "a", "b"]))
    assert (codes.tolist(), values.to_list()) == ([0, 1, 1, 0, 2, 1], ["b", "a"])


@pytest.mark.parametrize(("rows", "groups"), [(0, 3), (200_000, 3), (70_000, 300)])
def test_arranged_rows_keep_their_order_across_blocks(rows, groups):
    labels = np.random.default_rng(0).integers(groups - 1, size=rows)
    numbers, triples = np.arange(rows), np.arange(3 * rows).reshape(-1, 3)
    with ThreadPoolExecutor(2) as pool:
        found = arrange(rows, groups, labels.__getitem__, lambda some: {"a": numbers[some], "b": triples[some]}, pool)
    np.testing.assert_equal(found, [{"a": numbers[labels == g], "b": triples[labels == g]} for g in range(groups)])
