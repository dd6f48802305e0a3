import numpy as np
import pytest

from tfrec.layers.query_unit import QueryUnit

from . import reference
from .reference import close, first, normal, run

ALL = ["characters", "pairs", "words", "sequence", "history", "mix"]
# A full query, one character without earlier queries, and an empty query.
WORDS, PAST = [3, 1, 0], [2, 0, 1]
QUERY = {
    "characters": np.int32([[5, 9, 5, 2], [7, 0, 0, 0], [0, 0, 0, 0]]),
    "pairs": np.int32([[3, 8, 4], [0, 0, 0], [0, 0, 0]]),
    "words": normal(3, 3, 4),
    "real_words": first(WORDS),
    "history": normal(3, 2, 4),
    "real_history": first(PAST),
}


def test_the_six_granularities():
    layer = QueryUnit(4, 2, ALL)
    found = run(layer, QUERY)
    for row in range(3):
        ids = (QUERY[name][row][QUERY[name][row] > 0] for name in ("characters", "pairs"))
        words, past = QUERY["words"][row, : WORDS[row]], QUERY["history"][row, : PAST[row]]
        close(found[row], reference.granularities(layer, *ids, words, past))


@pytest.mark.parametrize("left_out", ALL[:-1])
def test_mix_sums_only_the_chosen_granularities(left_out):
    found = run(QueryUnit(4, 2, [name for name in ALL if name != left_out]), QUERY)
    assert found.shape == (3, 5, 4)
    close(found[:, -1], found[:, :-1].sum(axis=1))


def test_only_the_sequence_knows_the_order_of_words():
    layer = QueryUnit(4, 2, ["words", "sequence"])
    forwards, backwards = (run(layer, QUERY | {"words": QUERY["words"][:, ::step]})[0] for step in (1, -1))
    close(forwards[0], backwards[0])
    assert np.abs(forwards[1] - backwards[1]).max() > 1e-3
