"""Frames and arrays in files that are mapped, not loaded: the system can take their pages back at any time."""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import DTypeLike


def write_frame(frame: pl.DataFrame, path: Path) -> str:
    """Returns a digest of the file."""

    def to_arrow(column: pl.Series) -> pa.Array:
        # The round trip copies the text. A filtered column would otherwise bring along that of its dropped rows.
        array = column.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        return array.cast(pa.string_view()) if column.dtype == pl.String else array

    batch = pa.record_batch({column.name: to_arrow(column) for column in frame})
    with pa.ipc.new_file(str(path), batch.schema) as writer:
        writer.write_batch(batch)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _mapped(path: Path) -> pa.Buffer:
    """Unlike NumPy's maps, this keeps no file open. A prepared folder has hundreds."""
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def map_frame(path: Path) -> pl.DataFrame:
    return pl.DataFrame(pa.ipc.open_file(_mapped(path)).get_batch(0))


def scan_rows(path: Path, rows: np.ndarray) -> pl.LazyFrame:
    """These ascending rows of a Parquet file, without holding the others in memory."""
    start, span = (int(rows[0]), int(rows[-1] - rows[0]) + 1) if len(rows) else (0, 0)
    scan = pl.scan_parquet(path, glob=False).slice(start, span)
    if span == len(rows):
        return scan
    wanted = np.zeros(span, bool)
    wanted[rows - start] = True
    keep = pl.col("\0place").map_batches(pl.Series(wanted).gather, pl.Boolean, is_elementwise=True)
    return scan.with_row_index("\0place").filter(keep).drop("\0place")


def append_array(path: Path, *arrays: np.ndarray) -> None:
    """The file has no header, so it can be written in pieces."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.writelines(np.ascontiguousarray(array).data for array in arrays)


def map_array(path: Path, dtype: DTypeLike, *row_shape: int) -> np.ndarray:
    array = np.frombuffer(_mapped(path), dtype).reshape(-1, *row_shape)
    array.flags.writeable = False
    return array


def link(source: Path, target: Path) -> None:
    """Shares a file or a folder's files, which never change once written. Copies where that cannot be done."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        for each in source.iterdir():
            link(each, target / each.name)
        return
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
