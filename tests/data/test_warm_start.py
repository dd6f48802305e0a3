"""A warm start against a cold preparation of the same log."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tfrec.data.log import LEARNED, PAST, TEST, TRAIN, VALID
from tfrec.data.neighbours import item_neighbours
from tfrec.data.prepared import Prepared
from tfrec.data.requests import popularity, positive_rows
from tfrec.data.tally import Tally
from tfrec.errors import UserError

from .logs import BY_TIME, HOUR, ITEMS, START, assert_same_state, days_of_log, frame, history_of, statistics_of

DAY_3 = START + 48 * HOUR


@pytest.fixture(scope="module")
def rows():
    return days_of_log(3)


@pytest.fixture(scope="module")
def old(rows):
    return [row for row in rows if row["time"] < DAY_3]


@pytest.fixture(scope="module")
def earlier(prepared_from, old):
    return prepared_from(old, **BY_TIME)


def assert_like_cold(warm, cold):
    """Rows are matched by the source's `n`."""
    found, expected = (each.source(np.arange(each.log.events.height))["n"].to_list() for each in (warm, cold))
    assert sorted(found) == sorted(expected)
    later = warm.log.rows((TRAIN, VALID, TEST))
    same = [expected.index(found[row]) for row in later]
    np.testing.assert_allclose(statistics_of(warm, later), statistics_of(cold, same), rtol=1e-5, atol=1e-8)
    assert [sorted(history_of(warm, row)) for row in later] == [sorted(history_of(cold, row)) for row in same]
    assert_same_state(warm, cold)


def recounted(monkeypatch):
    names, run = [], Tally.run

    def spy(self, statistic, keep, *carried):
        names.extend([] if carried else [statistic.name])
        return run(self, statistic, keep, *carried)

    monkeypatch.setattr(Tally, "run", spy)
    return names


@pytest.mark.parametrize("files_from", [0, 30, 47, 48])
def test_any_span_of_files_gives_a_cold_preparation(prepared_from, rows, earlier, files_from, monkeypatch):
    cold, names = prepared_from(rows, **BY_TIME), recounted(monkeypatch)
    given = [row for row in rows if row["time"] >= START + files_from * HOUR]
    warm = prepared_from(given, earlier, features={"partition_rows": 40}, **BY_TIME)
    assert_like_cold(warm, cold)
    assert names == []
    past = warm.log.column("split") == PAST
    np.testing.assert_array_equal(past, warm.log.column("as_of") < earlier.fitted_until)
    assert np.bincount(warm.log.column("split")[~past]) / (~past).sum() == pytest.approx([0.8, 0.1, 0.1], abs=0.05)
    with pytest.raises(IndexError):
        warm.request_statistics[np.flatnonzero(past)]


def test_warm_starts_chain(prepared_from, rows):
    prepared = None
    for day in range(3):
        today = [row for row in rows if (row["time"] - START) // (24 * HOUR) == day]
        prepared = prepared_from(today, prepared, **BY_TIME)
    assert_like_cold(prepared, prepared_from(rows, **BY_TIME))


@pytest.mark.parametrize("change", ["label", "removed", "renamed", "latecomer"])
@pytest.mark.parametrize("skipped", [0, 20])
def test_changed_old_rows_are_counted_anew(prepared_from, rows, old, earlier, change, skipped):
    row = rows[60]
    instead = {
        "label": [row | {"click": 1 - row["click"]}],
        "removed": [],
        "renamed": [row | {"item": "other"}],
        "latecomer": [row, row | {"n": -1, "user": "zoe"}],
    }[change]
    now = [*rows[:60], *instead, *rows[61:]]
    given = [instead[1], *rows[len(old) :]] if change == "latecomer" and skipped else now[skipped:]
    warm = prepared_from(given, earlier, **BY_TIME)
    assert_like_cold(warm, prepared_from(now, **BY_TIME))
    assert any("counted anew" in note for note in warm.notes)


def test_a_changed_catalogue_recounts_only_what_it_keys(prepared_from, rows, earlier, tmp_path, monkeypatch):
    items = {"new": ITEMS["i1"]} | dict(reversed(ITEMS.items())) | {"i2": ITEMS["i2"] | {"shop": "s1"}}
    frame([{"item": item} | details for item, details in items.items()]).write_parquet(tmp_path / "items.parquet")
    sections = BY_TIME | {"items": earlier.config.items.model_dump() | {"path": tmp_path / "items.parquet"}}
    cold, names = prepared_from(rows, **sections), recounted(monkeypatch)
    assert_like_cold(prepared_from(rows, earlier, **sections), cold)
    assert names == ["shop", "user x shop"]


def test_a_given_split_is_kept_for_the_later_rows(prepared_from, rows, old):
    earlier = prepared_from(old)
    assert earlier.newest() is None
    assert earlier.fitted_until == earlier.log.column("as_of")[earlier.log.rows(TRAIN)].max() + 1
    warm = prepared_from(rows[len(old) :], earlier)
    past = warm.log.column("split") == PAST
    assert_like_cold(warm, prepared_from([row | {"split": "train"} if past[row["n"]] else row for row in rows]))


def test_details_in_the_events_outlast_their_files(prepared_from, rows, old):
    sections = BY_TIME | {"items": {"shop": "shop"}}
    rows = [row | {"shop": f"of {row['item']}"} for row in rows]
    warm = prepared_from(rows[len(old) :], prepared_from(rows[: len(old)], **sections), **sections)
    assert_like_cold(warm, prepared_from(rows, **sections))


def test_todays_actions_label_yesterdays_impressions(prepared_from, rows):
    views = [row | {"type": "view"} for row in rows]
    buys = [row | {"type": "buy", "time": row["time"] + 3 * HOUR} for row in rows if row["buy"]]
    sections = {
        "roles": {"split": None, "type": "type", "impression": "view", "window_hours": 4},
        "tasks": {"buy": {"column": "type", "equals": "buy"}},
    }
    earlier = prepared_from([row for row in views + buys if row["time"] < DAY_3], **sections)
    warm = prepared_from([row for row in views + buys if row["time"] >= DAY_3], earlier, **sections)
    assert warm.log.labels()[: earlier.log.events.height].sum() > earlier.log.labels().sum()
    assert_like_cold(warm, prepared_from(views + buys, **sections))
    assert not any("counted anew" in note for note in warm.notes)


def test_past_rows_count_but_do_not_train(prepared_from, rows, earlier):
    warm = prepared_from(rows, earlier, **BY_TIME)
    names = np.array(["train", "valid", "test", "train"])[warm.log.column("split")]
    cold = prepared_from([row | {"split": str(name)} for row, name in zip(rows, names, strict=True)])
    assert warm.schema == cold.schema
    np.testing.assert_equal(item_neighbours(warm.log), item_neighbours(cold.log))
    np.testing.assert_equal(popularity(warm.log, TRAIN), popularity(cold.log, TRAIN))
    np.testing.assert_equal(positive_rows(warm.log, LEARNED), positive_rows(cold.log, TRAIN))
    assert warm.log.column("time")[positive_rows(warm.log, TRAIN)].min() >= earlier.fitted_until


def test_the_model_keeps_its_shape(prepared_from, rows, old):
    sections = {"roles": {"split": None, "features": {"tags": "tags"}}, "users": {"features": {"kind": "category"}}}
    earlier = prepared_from([row | {"tags": "a|b", "kind": None} for row in old], **sections)
    warm = prepared_from([row | {"tags": "c|d|e", "kind": row["user"]} for row in rows], earlier, **sections)
    assert warm.schema.statistics == earlier.schema.statistics
    before, after = (each.schema.fields["scene"][0] for each in (earlier, warm))
    assert after.slots == before.slots == 2
    assert set(warm.vocabularies["scene/scene/tags"][: after.at_least[49]]) == set("abcde")


def test_what_cannot_be_warm_started(prepared_from, rows, old, earlier):
    with pytest.raises(UserError, match="no new rows"):
        prepared_from(old, earlier, **BY_TIME)
    with pytest.raises(UserError, match=r"`tasks\.buy` differs"):
        prepared_from(rows, earlier, tasks={"click": {"column": "click"}}, **BY_TIME)
    with pytest.raises(UserError, match=r"`features\.half_life_hours` differs"):
        prepared_from(rows, earlier, features={"half_life_hours": [1]}, **BY_TIME)
    timeless = {"roles": {"time": None}, "tasks": {"click": {"column": "click"}}}
    with pytest.raises(UserError, match=r"needs events\.time"):
        prepared_from(rows, prepared_from(old, **timeless), **timeless)


def test_the_newest_view_trains_on_the_held_out_rows_that_are_complete(prepared_from, rows):
    prepared = prepared_from([*rows[:-1], rows[-1] | {"user": "zoe"}], **BY_TIME)
    view, log = prepared.newest(), prepared.log
    complete = log.column("as_of") <= log.column("time").max() - 5 * HOUR
    expected = np.where(log.column("split") == TRAIN, PAST, np.where(complete, TRAIN, VALID))
    assert set(expected) == {PAST, TRAIN, VALID}
    np.testing.assert_array_equal(view.log.column("split"), expected)
    assert prepared.fitted_until == log.column("as_of")[expected == TRAIN].max() + 1
    assert log.users["in_test_only"].any()
    assert view.log.users.equals(log.users.with_columns(in_test_only=pl.lit(False)))
    assert view.replay(with_test=False).end_time == prepared.replay(with_test=True).end_time
    assert history_of(view, len(rows) - 2) == history_of(prepared, len(rows) - 2)
    assert view.fingerprint != prepared.fingerprint


def test_lists_numbered_from_one_again_are_new_requests(prepared_from, rows):
    searches = [row | {"item": [row["item"], "i7"], "click": [row["item"]]} for row in rows[::2]]
    sections = {"roles": {"split": None, "request": None, "lists": True}, "tasks": {"click": {"column": "click"}}}
    warm = prepared_from(searches[96:], prepared_from(searches[:96], **sections), **sections)
    cold = prepared_from(searches, **sections)
    for column in ("as_of", "request"):
        np.testing.assert_array_equal(warm.log.column(column), cold.log.column(column))
    assert_same_state(warm, cold)


@pytest.mark.parametrize(
    "sections",
    [
        {"roles": {"split": None}, "tasks": {}},
        {"roles": {"split": None, "user": None, "request": None}, "users": {}},
        {"roles": {"split": None, "item": None}, "items": {}, "stages": ["ranker"]},
        {"roles": {"split": None}, "features": {"statistics": False}},
    ],
)
def test_logs_with_fewer_roles(prepared_from, rows, old, sections):
    # A day without a late label has a column of no type.
    new = [row | {"bought_at": None} for row in rows[len(old) :]]
    warm = prepared_from(new, prepared_from(old, **sections), **sections)
    assert_like_cold(warm, prepared_from(old + new, **sections))


def test_an_open_folder_holds_no_file_open(earlier):
    before = len(list(Path("/dev/fd").iterdir()))
    again = Prepared(earlier.folder, earlier.config)
    assert len(list(Path("/dev/fd").iterdir())) == before
    assert again.fingerprint == earlier.fingerprint
