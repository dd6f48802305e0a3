"""Writing a command's output file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a draft beside `path`, which replaces it only if all goes well. A bad place fails before any work."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.touch()
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Parquet or CSV, by the name. In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with writing(path) as draft:
        if path.suffix == ".parquet":
            table.write_parquet(draft)
        else:
            table.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1")).write_csv(draft)
