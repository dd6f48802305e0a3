import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from tfrec.data.tables.split import with_split


def split(events, seed=0):
    return with_split(events, seed, "log", [])


def test_default_shares_follow_time():
    events = split(pl.DataFrame({"time": range(99, -1, -1)}))
    assert events["split"].to_list() == ["test"] * 10 + ["valid"] * 10 + ["train"] * 80


@given(
    st.lists(st.integers(0, 30), min_size=3).filter(lambda groups: len(set(groups)) > 2),
    st.sampled_from(["time", "query", "request"]),
)
def test_groups_stay_whole_and_no_split_is_empty(groups, role):
    events = split(pl.DataFrame({role: groups if role == "time" else list(map(str, groups))}))
    assert events.unique().height == len(set(groups))
    assert set(events["split"]) == {"train", "valid", "test"}


def test_a_request_goes_where_it_began():
    events = split(pl.DataFrame({"time": range(20), "request": ["long", *[None] * 18, "long"]}))
    assert events["split"].tail(2).to_list() == ["test", "train"]


def test_a_random_split_depends_on_the_seed_alone():
    events = pl.DataFrame({"item": range(100)})
    assert split(events, 1).equals(split(events, 1))
    assert not split(events, 1).equals(split(events, 2))


def test_valid_is_carved_from_train_whatever_test_holds(read, write):
    write("train.csv", "item\n" + "a\n" * 90)
    splits = []
    for test_rows in (1, 30):
        write("test.csv", "item\n" + "b\n" * test_rows)
        tables = read(path={"test": "test.csv", "train": "train.csv"})
        assert tables.events["split"].head(test_rows).to_list() == ["test"] * test_rows
        assert "10 rows were taken from train" in tables.notes[0]
        splits.append(tables.events["split"].tail(90).to_list())
    assert splits[0] == splits[1]
