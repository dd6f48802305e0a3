"""One file as a frame. Delimited text stays text here: a column's role decides its type later."""

import bz2
import gzip
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import polars as pl
import zstandard

from tfrec.config.tables import Table
from tfrec.data.tables.delimited import ROW, read_delimited
from tfrec.data.tables.wording import quoted
from tfrec.errors import UserError


def _open_zip(file: Path, _mode: str) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        members = [each for each in archive.namelist() if not each.endswith("/") and not each.startswith("__MACOSX")]
        if len(members) != 1:
            raise UserError(f"{file} holds {len(members)} files. Unpack it, and name the folder or one file.")
        return archive.open(members[0])


FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}
OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstandard.open,
    ".zip": _open_zip,
}
ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
_DAMAGED = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
)


def format_of(file: Path) -> str | None:
    name = file.with_suffix("") if file.suffix.lower() in OPENERS else file
    return FORMATS.get(name.suffix.lower())


def read_file(
    file: Path, table: Table, section: str, wanted: Collection[str], notes: list[str]
) -> tuple[pl.DataFrame, str | None]:
    """The file's columns plus ROW, and its separator if it has one. `wanted` are the columns that the config names."""
    kind = table.format or format_of(file)
    if kind is None:
        raise UserError(
            f"{file} is not named like a CSV, TSV, Parquet or JSON Lines file. "
            f"Save it as one of those, or if it is one, set {section}.format."
        )
    try:
        with OPENERS.get(file.suffix.lower(), open)(file, "rb") as stream:
            content = stream.read()
        if kind == "parquet":
            frame = pl.read_parquet(content)
        elif not (content := _as_utf8(content, file, table, section, notes)).strip():
            raise UserError(f"{file} is empty.")
        elif kind == "csv":
            return read_delimited(content, file, table, section, wanted, notes)
        else:
            frame = _read_json(content, file)
    except _DAMAGED as error:
        raise UserError(f"Cannot read {file} as {kind}: {str(error).splitlines()[0]}") from None
    return flat_and_numbered(frame), None


def flat_and_numbered(frame: pl.DataFrame) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if isinstance(dtype, pl.Struct)]:
        frame = frame.unnest(nested, separator=".")
    return frame.with_row_index(ROW, 1)


def _read_json(content: bytes, file: Path) -> pl.DataFrame:
    if b"NaN" in content or b"Infinity" in content:
        # Not JSON, but Python writes them. Strings are matched too, so that they are passed over.
        content = re.sub(rb'("(?:[^"\\]|\\.)*")|NaN|-?Infinity', lambda match: match[1] or b"null", content)
    if re.match(rb"\s*\[", content):
        return pl.read_json(content, infer_schema_length=None)
    try:
        return pl.read_ndjson(content.replace(b"\r", b"\n"), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        # Polars does not say which line it stopped at.
        for number, line in enumerate(content.splitlines(), start=1):
            try:
                json.loads(line.strip() or b"{}")
            except json.JSONDecodeError as error:
                raise UserError(f"{file}, line {number}: {quoted(line.decode())} is not JSON ({error.msg}).") from None
        raise UserError(f"{file} must have one object a line, and no field that is a list in only some.") from None


def _as_utf8(content: bytes, file: Path, table: Table, section: str, notes: list[str]) -> bytes:
    encodings = [table.encoding] if table.encoding else ENCODINGS
    # The threshold is off because a table of IDs and codes looks like noise in any encoding.
    matches = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise UserError(f"{file} is not text in {', '.join(encodings)}. Set {section}.encoding to its encoding.")
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset)
    text = str(match).removeprefix("\ufeff")
    if (
        not table.encoding
        and not match.encoding.startswith("utf")
        and (sample := re.search(r"[^\0-\x7f].{0,15}", text))
    ):
        notes.append(
            f"{file.name} is not UTF-8 and was read as {match.encoding}: "
            f"if {sample[0].strip()!r} looks wrong, set {section}.encoding."
        )
    return text.encode()
