import pandas as pd
import polars as pl
import pytest

from tfrec.config import Config
from tfrec.data.tables import read_tables
from tfrec.errors import UserError

SECTIONS = {"items": {"price": "price"}, "users": {"features": {"age": "number"}}, "tasks": {"y": {"column": "y"}}}
CONFIG = Config.model_validate({"events": {"item": "item", "user": "user"}} | SECTIONS)
TABLES = {
    "events": {"Item": [1, 2, None, 3, 1, 2, 3], "user": list("aabbaab"), "y": [1, 0, 1, 0, 1, 0, 1]},
    "items": {"item": [1, 2, 3], "price": [9.5, None, 3]},
    "users": {"user": ["a", "b"], "age": [30, 40]},
}


@pytest.mark.parametrize("library", [pl, pd])
def test_frames_read_like_files(read, write, library):
    paths = {name: str(write(f"{name}.parquet", pl.DataFrame(TABLES[name], strict=False))) for name in TABLES}
    sections = SECTIONS | {name: SECTIONS[name] | {"path": paths[name]} for name in ("items", "users")}
    expected = read(config=sections, path=paths["events"], user="user")
    frames = {name: pl.read_parquet(path) if library is pl else pd.read_parquet(path) for name, path in paths.items()}
    found = read_tables(CONFIG, frames)
    for name in TABLES:
        assert getattr(found, name).equals(getattr(expected, name))
    assert "the events frame, row 3" in found.notes[0]


def test_pandas_indexes_categories_and_mixed_cells():
    frames = {name: pd.DataFrame(columns) for name, columns in TABLES.items()}
    frames["events"]["user"] = frames["events"]["user"].astype("category")
    frames["items"] = pd.DataFrame({"item": [1, "2", 3], "price": ["9.5", None, 3]}).set_index("item")
    tables = read_tables(CONFIG, frames)
    assert tables.items.select("id", "price").rows() == [("1", 9.5), ("2", None), ("3", 3)]
    assert tables.events["user"].to_list() == list("aabaab")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"users": pl.DataFrame({"user": ["a", "b"], "age": ["3", "old"]})}, "users frame, row 2, column 'age'"),
        ({"items": pl.DataFrame({"item": [1]})}, "items frame has no column 'price'"),
        ({"items": TABLES["items"]}, "must be a Polars or pandas DataFrame, not dict"),
        ({"item": pl.DataFrame()}, "no table 'item'"),
    ],
)
def test_mistakes_name_the_frame(given, message):
    with pytest.raises(UserError, match=message):
        read_tables(CONFIG, {name: pd.DataFrame(columns) for name, columns in TABLES.items()} | given)
