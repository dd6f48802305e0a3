"""Catalogue refresh, deleted users, and the fingerprint."""

import numpy as np
import polars as pl
import pytest

from tfrec.data.log import TEST
from tfrec.data.prepared import Prepared
from tfrec.data.refresh import refresh_catalogue
from tfrec.errors import UserError

from .logs import BY_TIME, ITEMS, assert_same_state, days_of_log, frame, history_of, named_state, statistics_of

GONE = "a-user-who-asked-to-be-forgotten"


@pytest.fixture
def refreshed(tmp_path_factory):
    def refreshed(earlier, items, deleted=()):
        folder, table = tmp_path_factory.mktemp("refreshed"), frame([{"item": item} | items[item] for item in items])
        refresh_catalogue(earlier, earlier.config, folder, deleted, frames={"items": table})
        prepared = Prepared(folder, earlier.config)
        prepared.config = earlier.config
        return prepared

    return refreshed


def reading(prepared, name, item):
    at = [statistic.name for statistic in prepared.schema.statistics].index(name)
    parts = prepared.log.item_parts(np.array([prepared.log.items["id"].index_of(item)]))
    return prepared.replay(with_test=True).final_state()[at].get(parts[name])[1].ravel().tolist()


def test_items_are_added_changed_and_removed(prepared, refreshed):
    items = {"new": ITEMS["i1"], "own": ITEMS["i1"] | {"shop": "s7"}} | ITEMS | {"i0": ITEMS["i1"]}
    del items["i2"]
    after = refreshed(prepared, items)
    table = after.log.items
    assert table["id"].to_list() == [*prepared.log.items["id"], "new", "own"]
    assert set(table.filter("listed")["id"]) == set(items)
    assert table.filter(pl.col("id").is_in(["i0", "i2"]))["price"].to_list() == [2, 5]
    assert reading(after, "shop", "new") == reading(after, "shop", "i0") == reading(prepared, "shop", "i1")
    assert reading(after, "shop", "i4") == reading(prepared, "shop", "i4")
    assert not any(reading(after, "shop", "own") + reading(after, "item", "new"))
    assert after.schema == prepared.schema
    assert (after.folder / "events.arrow").samefile(prepared.folder / "events.arrow")
    assert after.fingerprint != prepared.fingerprint


def test_a_shops_number_stays_that_of_one_of_its_items(prepared, refreshed):
    after = refreshed(prepared, ITEMS | {"i0": ITEMS["i1"]})
    items = after.log.items
    assert items["shop"][items["part/shop"]].equals(items["shop"])
    assert_same_state(after, prepared)
    counters = "counters/user-category/final.keys"
    assert (after.folder / counters).samefile(prepared.folder / counters)


def test_items_that_only_test_rows_know_stay_last(prepared_from, rows, refreshed):
    before = prepared_from(
        [row | {"item": "xy"[at % 2]} if row["split"] == "test" else row for at, row in enumerate(rows)]
    )
    after = refreshed(before, ITEMS | {"new": ITEMS["i1"], "y": ITEMS["i1"]})
    assert after.log.items.select("id", "in_test_only").rows()[-3:] == [("y", False), ("new", False), ("x", True)]
    for with_test in (False, True):
        assert_same_state(after, before, with_test)
    for row in before.log.rows(TEST):
        assert sorted(history_of(after, row)) == sorted(history_of(before, row))
    assert after.log.items["id"][after.log.column("item")].equals(before.log.items["id"][before.log.column("item")])


def test_a_warm_start_can_follow_a_refresh(prepared_from, refreshed):
    rows = days_of_log(2)
    earlier = refreshed(prepared_from(rows[:100], **BY_TIME), {"new": ITEMS["i0"]} | ITEMS | {"i0": ITEMS["i1"]})
    assert_same_state(prepared_from(rows[100:], earlier, **BY_TIME), prepared_from(rows, **BY_TIME))


def test_a_refresh_needs_the_runs_catalogue(prepared_from, prepared, rows, refreshed, tmp_path):
    bare = prepared_from(rows, items={})
    with pytest.raises(UserError, match="no items file"):
        refresh_catalogue(bare, bare.config, tmp_path)
    with pytest.raises(UserError, match="already holds"):
        refresh_catalogue(prepared, prepared.config, prepared.folder)
    with pytest.raises(UserError, match="none of the run's items"):
        refreshed(prepared, {"other": ITEMS["i1"]})


def mentions(prepared, text):
    def content(file):
        return pl.read_parquet(file).write_csv().encode() if file.suffix == ".parquet" else file.read_bytes()

    return [file.name for file in prepared.folder.rglob("*") if file.is_file() and text.encode() in content(file)]


@pytest.mark.parametrize("way", ["cold", "warm", "refresh"])
def test_nothing_of_a_deleted_user_is_written(prepared_from, refreshed, tmp_path, way):
    theirs = {"user": GONE, "query": f"asked by {GONE}"}
    rows = [row | theirs if row["user"] == "bob" else row for row in days_of_log(2)]
    users = {"user": [GONE, "ann", "cat"], "gender": ["m", "f", "m"], "mail": [f"{GONE}@", "a@", "c@"]}
    pl.DataFrame(users).write_parquet(tmp_path / "users.parquet")
    features = {"mail": "tags", "gender": "category"}
    sections = BY_TIME | {"users": {"path": tmp_path / "users.parquet", "features": features}}
    before = prepared_from(rows[:100] if way == "warm" else rows, **sections)
    assert mentions(before, GONE)
    left = np.array([row["n"] for row in rows if row["user"] != GONE])
    cold = prepared_from([rows[n] for n in left], **sections)
    if way == "refresh":
        after = refreshed(before, ITEMS, {GONE})
        np.testing.assert_array_equal(statistics_of(after), statistics_of(before, left))
        assert after.vocabularies["user/id"].index_of("ann") == before.vocabularies["user/id"].index_of("ann")
        assert named_state(after)["user x item"].keys() == named_state(cold)["user x item"].keys()
        assert named_state(after)["query"].keys() == named_state(cold)["query"].keys()
        assert history_of(after, len(left) - 1) == history_of(cold, len(left) - 1)
    else:
        after = prepared_from(
            rows[100:] if way == "warm" else rows, before if way == "warm" else None, {GONE}, **sections
        )
        assert_same_state(after, cold)
        assert any("from deleted users" in note for note in after.notes)
    assert after.source(np.arange(after.log.events.height))["n"].to_list() == left.tolist()
    assert mentions(after, GONE) == []


def test_the_fingerprint_follows_the_content(prepared_from, prepared, rows):
    assert prepared_from(rows).fingerprint == prepared.fingerprint
    at = prepared.log.rows(TEST)[0]
    changed = [*rows[:at], rows[at] | {"click": 1 - rows[at]["click"]}, *rows[at + 1 :]]
    assert prepared_from(changed).fingerprint != prepared.fingerprint
