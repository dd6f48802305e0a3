import numpy as np
import polars as pl
import pytest
import yaml

import tfrec

SMALL_RANKER = {"epochs": 3, "model": "shared_bottom", "expert": [8], "tower": [], "cross_rank": 0}


@pytest.fixture(scope="session")
def table():
    """Lists of 8 rows. Kinds a and b are clicked most, and the rarely clicked c is what gets bought."""
    rng, rows = np.random.default_rng(0), 2400
    kind = rng.integers(4, size=rows)
    return pl.DataFrame(
        {
            "list": np.arange(rows) // 8,
            "kind": np.array(list("abcd"))[kind],
            "click": rng.random(rows) < np.array([0.9, 0.7, 0.1, 0.1])[kind],
            "buy": rng.random(rows) < np.array([0.01, 0.01, 0.4, 0.01])[kind],
            "split": np.repeat(["train", "valid", "test"], [1440, 640, 320]),
        }
    )


@pytest.fixture(scope="session")
def write_table(tmp_path_factory):
    """Writes a table with no item and its config, to which `sections` are added."""

    def write(table, **sections):
        folder = tmp_path_factory.mktemp("table")
        table.write_parquet(folder / "events.parquet")
        config = {
            "stages": ["ranker"],
            "events": {"path": "events.parquet", "request": "list", "split": "split", "features": {"kind": "category"}},
            "tasks": {"click": {"column": "click"}, "buy": {"column": "buy"}},
            "ranker": SMALL_RANKER | sections.pop("ranker", {}),
        }
        (folder / "config.yaml").write_text(yaml.safe_dump(config | sections, sort_keys=False))
        return folder / "config.yaml"

    return write


@pytest.fixture(scope="session")
def config_file(table, write_table):
    return write_table(table)


@pytest.fixture(scope="session")
def data(config_file):
    return tfrec.Data(config_file)
