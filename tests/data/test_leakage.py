"""What a row must not know: the future, its own outcome, and the test split."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tfrec.data.log import TEST, TRAIN, VALID
from tfrec.data.neighbours import item_neighbours
from tfrec.data.requests import sample_requests

from .logs import HOUR, MINUTE, START, history_of, random_log, random_row, statistics_of


def rewritten_from(time, rows, rng):
    """The rows before `time` without what was known only later, and another future that starts exactly then."""
    past = [row for row in rows if row["time"] < time]
    past = [row | {"buy": 0, "bought_at": None} if (row["bought_at"] or 0) >= time else row for row in past]
    past = [row if row["buy"] or rng.random() < 0.5 else row | {"buy": 1, "bought_at": time} for row in past]
    future = [random_row(rng, time + 30 * MINUTE * (step // 10), ("train", "valid")[step % 2]) for step in range(60)]
    return past + future


@pytest.mark.parametrize("seed", range(8))
def test_no_event_at_or_after_a_rows_time_changes_what_it_sees(prepared_from, seed):
    rng, rows = np.random.default_rng(seed), random_log(seed)
    row = rows.pop(next(at for at, row in enumerate(rows) if row["user"] and row["time"] > START + 6 * HOUR))
    twin = row | {"request": None, "click": 1, "buy": 1, "bought_at": None}
    flipped = row | {"click": 1 - row["click"], "buy": 1 - row["buy"], "bought_at": None}
    before = prepared_from([row, *rows])
    after = prepared_from([flipped, twin, *rewritten_from(row["time"], rows, rng)])
    # Statistics are raw sums, so of the schema only their declaration has to stay fixed.
    assert after.schema.statistics == before.schema.statistics
    assert (statistics_of(before)[0] > 0).any()
    np.testing.assert_array_equal(statistics_of(after)[0], statistics_of(before)[0])
    assert history_of(after, 0) == history_of(before, 0)


def test_a_row_sees_no_earlier_row_of_its_own_request(prepared_from, rows):
    rng, same = np.random.default_rng(0), {"user": "zoe", "item": "new", "query": "new", "click": 1}

    def second_row(request):
        pair = [random_row(rng, START + ms, "train", request=request, **same) for ms in (0, MINUTE)]
        prepared = prepared_from([*pair, *rows])
        return bool((statistics_of(prepared)[1] > 0).any()), len(history_of(prepared, 1))

    assert second_row("together") == (False, 0)
    assert second_row(None) == (True, 1)


def with_other_test_rows(rows, change):
    rng, kept = np.random.default_rng(1), [row for row in rows if row["split"] != "test"]
    if change == "removed":
        return kept
    if change == "changed":
        return [random_row(rng, row["time"] - HOUR, "test") if row["split"] == "test" else row for row in rows]
    # These come first in the file, in time and in the alphabet, and join requests of the training split.
    new = {"item": "a", "user": "a", "query": "SHOES", "device": "a", "category": "a", "gender": "a"}
    added = [row | {"split": "test", "time": row["time"] - HOUR, "price": 1e6} for row in kept[:20]]
    return [*added, *(row | new for row in added), *rows]


@pytest.mark.parametrize("change", ["changed", "added", "removed"])
@pytest.mark.parametrize("details_in_events", [False, True])
def test_test_rows_change_nothing_else(prepared_from, rows, change, details_in_events):
    sections = {}
    if details_in_events:
        sections = {"items": {"category": "category", "price": "price"}, "users": {"features": {"gender": "category"}}}
    rows = [row | {"category": f"c{at % 3}", "price": at, "gender": "fm"[at % 2]} for at, row in enumerate(rows)]
    one, other = (prepared_from(each, **sections) for each in (rows, with_other_test_rows(rows, change)))

    assert one.schema == other.schema
    assert {name: values.to_list() for name, values in one.vocabularies.items()} == {
        name: values.to_list() for name, values in other.vocabularies.items()
    }
    for table in ("items", "users", "queries", "scenes"):
        assert_frame_equal(*(getattr(each.log, table).filter(~pl.col("in_test_only")) for each in (one, other)))

    def seen_by_training(prepared):
        log, replay = prepared.log, prepared.replay(with_test=False)
        kept = np.flatnonzero(log.column("split") != TEST)
        events = log.events[kept].with_columns(request=np.searchsorted(kept, log.column("request")[kept]))
        return {
            "events": events.rows(),
            "statistics": statistics_of(prepared)[kept],
            "history": [history_of(prepared, row) for row in kept],
            "state": [vars(counters) for counters in replay.final_state()],
            "end": replay.end_time,
            "neighbours": item_neighbours(log),
            "requests": [sample_requests(log, split, 5, 0).wanted for split in (TRAIN, VALID)],
        }

    np.testing.assert_equal(seen_by_training(one), seen_by_training(other))
