"""The shared back end: Redis or Valkey, with one hash for each table."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import LockError
from redis.retry import Retry

from tfrec.errors import UserError
from tfrec.online.store.backend import Changes, Result, StoreDown, Table, Transaction

_WRITE_SECONDS = 30.0
# How long other writers hold back, in each attempt. A writer that dies delays them by no more.
_TURN_SECONDS = (2, 8, 30, 120, 480)
_PIECE = 5000


class _Reader:
    def __init__(self, client: Any, prefix: str) -> None:
        self._client, self._prefix = client, prefix

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._client.execute_command("HMGET", self._prefix + table, *keys) if keys else []

    def scan(self, table: Table, prefix: bytes = b"") -> Iterator[dict[bytes, bytes]]:
        pattern, cursor = re.sub(rb"[][*?\\]", rb"\\\g<0>", prefix) + b"*", None
        while cursor != 0:
            cursor, piece = self._client.hscan(self._prefix + table, cursor or 0, pattern, _PIECE)
            if piece:
                yield piece


class _Transaction(_Reader):
    def __init__(self, client: Any, prefix: str) -> None:
        super().__init__(client, prefix)
        self.commands: list[tuple[str | bytes, ...]] = []

    def put(self, table: Table, changes: Changes) -> None:
        written = [part for key, value in changes.items() if value is not None for part in (key, value)]
        deleted = [key for key, value in changes.items() if value is None]
        for command, arguments in (("HSET", written), ("HDEL", deleted)):
            if arguments:
                self.commands.append((command, self._prefix + table, *arguments))

    def clear(self, table: Table) -> None:
        self.commands.append(("UNLINK", self._prefix + table))

    def promote(self) -> None:
        self.clear("state")  # RENAME would free the old one while every client waits.
        self.commands.append(("RENAME", self._prefix + "draft", self._prefix + "state"))


class RedisBackend:
    """Writers watch one counter, so no two overlap. They also queue at a lock, or a large batch might never win."""

    def __init__(self, url: str, name: str, timeout_seconds: float) -> None:
        self._prefix = f"tfrec:{{{name}}}:"
        self.place = re.sub(r"//.*@", "//", url).partition("?")[0]  # Without its password.
        try:
            self._quick, self._patient = (
                redis.Redis.from_url(
                    url, socket_timeout=seconds, socket_connect_timeout=seconds, retry=Retry(NoBackoff(), 0), protocol=2
                )
                for seconds in (timeout_seconds, max(timeout_seconds, _WRITE_SECONDS))
            )
        except ValueError:
            raise UserError("store.url is not an address like redis://127.0.0.1:6379/0.") from None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise StoreDown(f"The store at {self.place} failed: {str(error)[-200:]}") from error

    def loading(self) -> AbstractContextManager[None]:
        return nullcontext()

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._reaching():
            return _Reader(self._quick, self._prefix).get(table, keys)

    def scan(self, table: Table, prefix: bytes = b"") -> Iterator[dict[bytes, bytes]]:
        with self._reaching():
            yield from _Reader(self._patient, self._prefix).scan(table, prefix)

    def write(self, work: Callable[[Transaction], Result]) -> Result:
        with self._reaching():
            for seconds in _TURN_SECONDS:
                with suppress(redis.WatchError), self._turn(seconds):
                    return self._attempt(work)
        raise StoreDown(f"The store at {self.place} is too busy for this write. Send smaller batches.")

    @contextmanager
    def _turn(self, seconds: float) -> Iterator[None]:
        lock = self._patient.lock(self._prefix + "turn", seconds, sleep=0.002, blocking_timeout=_WRITE_SECONDS)
        lock.acquire()
        try:
            yield
        finally:
            with suppress(LockError):
                lock.release()

    def _attempt(self, work: Callable[[Transaction], Result]) -> Result:
        fence = self._prefix + "writes"
        with self._patient.pipeline() as pipeline:
            pipeline.watch(fence)
            transaction = _Transaction(pipeline, self._prefix)
            result = work(transaction)
            pipeline.multi()
            for command in (*transaction.commands, ("INCR", fence)):
                pipeline.execute_command(*command)
            try:
                pipeline.execute()
            except redis.WatchError as error:
                # redis-py also raises this for a lost connection, after which the write may have been kept.
                if isinstance(error.__context__, redis.ConnectionError | redis.TimeoutError):
                    raise error.__context__ from None
                raise
            return result

    def close(self) -> None:
        self._quick.close()
        self._patient.close()
