import polars as pl
import pytest
import yaml
from hypothesis import HealthCheck, settings

from tfrec.config import load_config
from tfrec.data.tables import read_tables

settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes or a frame (as Parquet) into the test's folder."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Reads a log whose item column is `item`. Keywords are event settings, and `config` holds the other sections."""

    def read(log=None, config=None, **events):
        if log is not None:
            name = "log.parquet" if isinstance(log, pl.DataFrame) else "log.csv"
            write(events.setdefault("path", name), log)
        settings = {"events": {"item": "item"} | events} | (config or {})
        return read_tables(load_config(write("config.yaml", yaml.safe_dump(settings, sort_keys=False))))

    return read
