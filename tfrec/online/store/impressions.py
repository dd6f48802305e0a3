"""The impression log: a JSON Lines file for each day, in the events table's own columns, for the next training.

Training wants one row for an impression, with its labels. So when a click follows, the row is written again and the
earlier one is overwritten with spaces, which readers skip.
"""

import fcntl
import mmap
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from tfrec.config import Config
from tfrec.config.tables import as_list
from tfrec.data.tables.entities import ITEM_ROLES
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.split import to_split
from tfrec.errors import UserError
from tfrec.online.store.cells import read_column
from tfrec.online.store.reports import Report, log_columns
from tfrec.online.store.time_spelling import time_spelling, utc

_KEY = "tfrec_key"


class Update(NamedTuple):
    """Row `row` of a batch changed the impression with this journal key from `before` to `after`."""

    key: bytes
    row: int
    before: Report | None
    after: Report


class ImpressionLog:
    def __init__(self, folder: Path, config: Config) -> None:
        events = config.events
        if events.lists:
            raise UserError("store.impressions writes one row for each item shown, so it cannot extend a log of lists.")
        self._folder, self._config, self._columns = folder, config, log_columns(config)
        # What a row needs if training is to keep it.
        self._defaults: dict[str, Any] = {events.split: "train"} if events.split else {}
        for column, test in events.where.items():
            passing = (*as_list(test.equals), test.at_least, test.at_most)
            self._defaults[column] = next((value for value in passing if value is not None), None)
        for task in config.tasks.values():
            if task.equals is None and task.at_least is None and task.column != task.known_at:
                self._defaults[task.column] = 0

    def check(self, table: RawTable) -> None:
        """The store ignores these columns, but one bad value in them would stop the next training."""
        events = self._config.events
        kinds: dict[Any, str] = {events.position: "position", **events.features, **events.candidate_features}
        for entities in (self._config.items, self._config.users):
            kinds |= {} if entities.path else entities.features
        if self._config.items.path is None:
            kinds |= {getattr(self._config.items, role): kind for role, kind in ITEM_ROLES.items()}
        for column, kind in kinds.items():
            read_column(table, column, kind)
        if events.split:
            table.convert(events.split, lambda cells: to_split(cells.fill_null("train")))

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Held around the store's write too, so that rows change in the order in which the store saw them."""
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with (self._folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def write(self, updates: Sequence[Update], table: RawTable, time_example: str | None) -> None:
        cells = table.frame.select(self._columns).rows(named=True)
        rows: dict[bytes, tuple[Path, dict[str, Any]]] = {}
        outdated = []
        for key, row, before, after in updates:
            earlier = rows[key][1] if key in rows else {}
            if before and not earlier:
                for start, line in self._lines(self._file(before), key, most=1):
                    earlier = from_json(line)
                    outdated.append((self._file(before), start, line))
            merged = self._row(earlier, cells[row], before, after, time_example)
            rows[key] = self._file(after), {_KEY: key.hex()} | merged
        lines = defaultdict(list)
        for file, merged in rows.values():
            # As text, since JSON readers want one type in a column and callers vary.
            text = {
                name: each if each is None or isinstance(each, list) else str(each) for name, each in merged.items()
            }
            lines[file].append(to_json(text) + b"\n")
        for file, new in lines.items():
            _append(file, b"".join(new))
        for place in outdated:
            _blank(*place)

    def erase(self, users: Sequence[bytes]) -> None:
        for file in self._folder.glob("*.jsonl"):
            for start, line in [found for user in users for found in self._lines(file, user)]:
                _blank(file, start, line)
            with file.open("rb") as rest:
                empty = not any(line.strip() for line in rest)
            if empty:
                file.unlink()

    def _row(
        self, earlier: dict[str, Any], cells: dict[str, Any], before: Report | None, after: Report, example: str | None
    ) -> dict[str, Any]:
        events = self._config.events
        row = dict.fromkeys(self._columns) | self._defaults
        for source in (cells, earlier):
            row |= {name: value for name, value in source.items() if value is not None and name in row}
        times = {events.time: after.time} if events.time else {}
        for name, task in self._config.tasks.items():
            if name in after.known and not (before and name in before.known):
                row[task.column] = cells[task.column]
            if name in after.known and task.known_at:
                times[task.known_at] = max(after.known[name], after.time)
        for column, time in times.items():
            given = events.time_format.get(column) if isinstance(events.time_format, dict) else events.time_format
            row[column] = time_spelling(example or "", self._config.features.time_zone, given)(time)
        return row

    def _file(self, event: Report) -> Path:
        return self._folder / f"{utc(event.time).date()}.jsonl"

    def _lines(self, file: Path, key: bytes, most: int | None = None) -> list[tuple[int, bytes]]:
        """The places and texts of the last rows whose key starts so. Inside a value, the quotes would be escaped."""
        found: list[tuple[int, bytes]] = []
        if file.exists() and file.stat().st_size:
            opening = f'{{"{_KEY}":"{key.hex()}'.encode()
            with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
                start = len(text)
                while len(found) != most and (start := text.rfind(opening, 0, start)) >= 0:
                    found.append((start, text[start : text.find(b"\n", start)]))
        return found


def _append(file: Path, lines: bytes) -> None:
    with file.open("ab", buffering=0) as stream:
        size = stream.tell()
        if stream.write(lines) != len(lines):
            stream.truncate(size)  # Half a row would stop the next training.
            raise OSError(f"The disk that holds {file} is full.")
        os.fsync(stream.fileno())


def _blank(file: Path, start: int, line: bytes) -> None:
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(b" " * len(line))
