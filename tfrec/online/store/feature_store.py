"""The feature store of one prepared run, on either back end."""

import time as clock
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic_core import from_json, to_json

from tfrec.config import Config
from tfrec.data.run_folder import Run
from tfrec.data.storage import map_frame
from tfrec.errors import UserError
from tfrec.features.schema import Schema
from tfrec.features.statistics import MS_PER_DAY, MS_PER_HOUR
from tfrec.online.store.backend import Backend, Transaction
from tfrec.online.store.baseline import Baseline
from tfrec.online.store.catalogue import Catalogue
from tfrec.online.store.cells import Rows
from tfrec.online.store.deletion import DeletedUsers, erase_users
from tfrec.online.store.header import read_checked, read_header
from tfrec.online.store.impressions import ImpressionLog
from tfrec.online.store.journal import Journal
from tfrec.online.store.keys import HISTORY, PROFILE, digest, hashes, offers_key, user_key
from tfrec.online.store.loading import Loading
from tfrec.online.store.offers import Offers, read_changes
from tfrec.online.store.people import DELETED, Profile, audience_of, profile_of, read_profiles
from tfrec.online.store.recording import record_reports
from tfrec.online.store.reports import ReportReader
from tfrec.online.store.state import State

# After this long without any event, the store is taken to hold an old log that someone is trying out.
_DORMANT_MS = 7 * MS_PER_DAY
_SOME_USERS = 20


def now_ms() -> int:
    return clock.time_ns() // 10**6


def open_backend(run: Path, config: Config) -> Backend:
    if config.store.url:
        from tfrec.online.store.redis_backend import RedisBackend

        return RedisBackend(config.store.url, config.name, config.store.timeout_seconds)
    from tfrec.online.store.lmdb_backend import LmdbBackend

    return LmdbBackend(config.store.path or run / "store")


@dataclass(frozen=True)
class RequestState:
    """`user` is empty for a guest or a deleted user. `history` has [time, item, task bits, query], latest first."""

    user: str
    time: int
    profile: Profile
    history: list[list[Any]]
    readings: np.ndarray
    parts: dict[str, np.ndarray]


class FeatureStore:
    """Threads may share one. Every method but the constructor may raise `StoreDown`."""

    def __init__(self, run: Path, config: Config, prepared: Path) -> None:
        self.config, self.prepared = config, prepared
        self.schema = Schema.read(prepared)
        if not self.schema.has_items:
            raise UserError("This run has no events.item, so it has nothing to recommend and no live state.")
        self.catalogue = Catalogue(map_frame(prepared / "items.arrow"), self.schema)
        self.some_users = map_frame(prepared / "users.arrow")["id"][1 : _SOME_USERS + 1].to_list()
        self.offers, self.deleted = Offers(self.catalogue), DeletedUsers(run, config)
        self.backend, self.state = open_backend(run, config), State(self.schema, self.catalogue)
        self._journal, self._reader = Journal(config, self.schema), ReportReader(config, self.schema)
        self._log = ImpressionLog(config.store.impressions, config) if config.store.impressions else None

    @classmethod
    def of_run(cls, path: Path) -> Self:
        """Takes no lock, so the run may be training meanwhile."""
        run = Run(path)
        config = run.config()
        return cls(path, config, run.part("prepared", config))

    def load(self, *, again: bool = True, events: bool = True) -> None:
        """Rebuilds the state from the run and the journal.

        Without `again`, a store that has this run is left alone. Without `events`, the log is left for a replay.
        """
        with self.backend.loading():
            header = read_header(self.backend)
            if again or not header or (header.source, header.layout) != (self.prepared.name, self.state.layout):
                baseline = Baseline(self.prepared, self.config, self.state, self.deleted.all())
                repeat_ms = self.config.store.repeat_hours * MS_PER_HOUR
                loading = Loading(self.backend, self.state, self._journal, baseline, repeat_ms)
                loading.run(baseline.pairs() if events else baseline.profiles())

    def record(self, events: Rows, event_id: str | None = None) -> int:
        """Records all of the events or none, and returns how many were news."""
        header, now = read_checked(self.backend, self.state.layout)[0], now_ms()
        reports, table = self._reader.read(events, event_id, header, now)
        deleted = self.deleted.all()
        keyed = [(row, self._journal.key(each), each) for row, each in enumerate(reports) if each.user not in deleted]
        if self._log:
            self._log.check(table)
        with self._log.turn() if self._log else nullcontext():
            updates = self.backend.write(partial(record_reports, self.state, self._journal, keyed, now))
            if self._log:
                self._log.write(updates, table, header.time_example)
        return len(updates)

    def update_items(self, items: Rows) -> None:
        changes = to_json(read_changes(items, self.config, now_ms()))

        def append(transaction: Transaction) -> None:
            header, _ = read_checked(transaction, self.state.layout)
            header.offers += 1
            transaction.put("state", header.change() | {offers_key(header.offers - 1): changes})

        self.backend.write(append)

    def update_users(self, users: Rows) -> None:
        deleted, now = self.deleted.all(), now_ms()
        changes: dict[bytes, dict[str, Any]] = {}
        for user, profile in read_profiles(users, self.config):
            if user not in deleted:
                changes.setdefault(digest("user", user), {}).update(
                    (name, (each, now)) for name, each in profile.items()
                )

        def merge(transaction: Transaction) -> None:
            stored = zip(changes, transaction.get("people", list(changes)), strict=True)
            merged = {user: to_json(from_json(old or "{}") | changes[user]) for user, old in stored if old != DELETED}
            transaction.put("people", merged)

        self.backend.write(merge)

    def delete_users(self, users: Iterable[str | int]) -> None:
        erase_users(users, self.deleted, self.backend, self._log)

    def read_request(self, user: str, query: str, scene: str | None, time: int | None = None) -> RequestState:
        """All that does not depend on the candidates. It also brings `offers` up to date."""
        person = digest("user", user)
        changes = self.backend.get("people", [person])[0] if user else None
        if changes == DELETED or self.deleted.has(user):
            user, person, changes = "", digest("user", ""), None
        keys = [user_key(person, PROFILE), user_key(person, HISTORY)]
        header, (loaded, stored) = read_checked(self.backend, self.state.layout, keys)
        self.offers.follow(self.backend, header)
        profile, history = profile_of(loaded, changes), from_json(stored or "[]")
        if time is None:
            now = now_ms()
            time = max(header.latest + 1, 0 if now - header.latest > _DORMANT_MS else now)
            time = max(time, history[0][0] + 1) if history else time
        values = {"user": user, "query": query, "scene": scene, "audience": audience_of(profile, header.audience)}
        parts = {part: hashes(part, [value]) for part, value in values.items()}
        return RequestState(user, time, profile, history, self.state.readings(self.backend, parts, time)[0], parts)

    def read_items(self, request: RequestState, items: list[str]) -> np.ndarray:
        """The candidates' readings, [N, width]."""
        return self.state.readings(self.backend, request.parts | self.catalogue.parts(items), request.time, len(items))

    def close(self) -> None:
        self.backend.close()
