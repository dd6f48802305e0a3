"""The embedded back end. A write is on disk when it returns, readers never wait, and processes may share the folder."""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice, repeat, takewhile
from pathlib import Path
from typing import Any, get_args
from weakref import WeakValueDictionary

import lmdb

from tfrec.online.store.backend import Changes, Result, StoreDown, Table, Transaction

# Address space only: the file grows with its contents.
_MAP_BYTES = 2**39
_PIECE = 5000
_SWAPPED = b"swapped"


class _Environment:
    def __init__(self, path: Path) -> None:
        path.mkdir(0o700, parents=True, exist_ok=True)
        self.lmdb = lmdb.open(str(path), _MAP_BYTES, max_dbs=8, max_readers=1024, readahead=False, mode=0o600)
        self.lmdb.reader_check()  # A killed reader would keep old pages from being reused.
        self.tables = {name: self.lmdb.open_db(name.encode()) for name in (*get_args(Table), "names")}


# LMDB's locks break if a process opens one folder twice.
_environments: WeakValueDictionary[tuple[int, Path], _Environment] = WeakValueDictionary()
_opening = threading.Lock()


class _Transaction:
    def __init__(self, transaction: Any, tables: dict[str, Any]) -> None:
        self._transaction, self._tables = transaction, tables
        # LMDB cannot rename a table, so the state and the draft take turns in two.
        self._swapped = transaction.get(_SWAPPED, db=tables["names"]) == b"1"

    def _table(self, table: Table) -> Any:
        return self._tables[{"state": "draft", "draft": "state"}.get(table, table) if self._swapped else table]

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        return list(map(self._transaction.get, keys, repeat(None), repeat(self._table(table))))

    def piece(self, table: Table, prefix: bytes, start: bytes) -> dict[bytes, bytes]:
        cursor = self._transaction.cursor(self._table(table))
        pairs = cursor if cursor.set_range(start) else ()
        return dict(islice(takewhile(lambda pair: pair[0].startswith(prefix), pairs), _PIECE))

    def scan(self, table: Table, prefix: bytes = b"") -> Iterator[dict[bytes, bytes]]:
        return _pieces(partial(self.piece, table, prefix), prefix)

    def put(self, table: Table, changes: Changes) -> None:
        cursor = self._transaction.cursor(self._table(table))
        cursor.putmulti([pair for pair in changes.items() if pair[1] is not None])
        for key in [key for key, value in changes.items() if value is None]:
            if cursor.set_key(key):
                cursor.delete()

    def clear(self, table: Table) -> None:
        self._transaction.drop(self._table(table), delete=False)

    def promote(self) -> None:
        self.clear("state")
        self._swapped = not self._swapped
        self._transaction.put(_SWAPPED, b"1" if self._swapped else b"0", db=self._tables["names"])


def _pieces(read_from: Callable[[bytes], dict[bytes, bytes]], start: bytes) -> Iterator[dict[bytes, bytes]]:
    while piece := read_from(start):
        start = next(reversed(piece)) + b"\0"
        yield piece


class LmdbBackend:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self.place = str(self._path)
        self._environment: _Environment | None = None

    @contextmanager
    def _begin(self, *, write: bool = False) -> Iterator[_Transaction]:
        try:
            environment = self._environment or self._open()
            with environment.lmdb.begin(write=write) as transaction:
                yield _Transaction(transaction, environment.tables)
        except lmdb.Error as error:
            raise StoreDown(f"The store at {self._path} failed: {error}") from error

    def _open(self) -> _Environment:
        key = os.getpid(), self._path
        with _opening:
            try:
                self._environment = _environments[key] = _environments.get(key) or _Environment(self._path)
            except OSError as error:
                raise StoreDown(f"Cannot open a store at {self._path}: {error.strerror}. Set store.path.") from error
            return self._environment

    @contextmanager
    def loading(self) -> Iterator[None]:
        self.get("state", [])  # Makes the folder.
        with (self._path / "loading.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._begin() as transaction:
            return transaction.get(table, keys)

    def scan(self, table: Table, prefix: bytes = b"") -> Iterator[dict[bytes, bytes]]:
        def read_from(start: bytes) -> dict[bytes, bytes]:
            # One long read would make the file grow for as long as it lasted.
            with self._begin() as transaction:
                return transaction.piece(table, prefix, start)

        return _pieces(read_from, prefix)

    def write(self, work: Callable[[Transaction], Result]) -> Result:
        with self._begin(write=True) as transaction:
            return work(transaction)

    def close(self) -> None:
        """The files close with the last back end that uses them."""
        self._environment = None
