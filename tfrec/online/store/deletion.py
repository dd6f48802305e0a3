"""Forgetting users."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from tfrec.config import Config
from tfrec.data.deleted import deleted_users, deletion_lists, note_deleted
from tfrec.errors import UserError
from tfrec.online.store.backend import Backend, StoreDown, Transaction
from tfrec.online.store.cells import Batch, read_column
from tfrec.online.store.header import read_header
from tfrec.online.store.impressions import ImpressionLog
from tfrec.online.store.keys import digest
from tfrec.online.store.people import DELETED
from tfrec.online.store.state import user_keys

# For more users than this, one pass over the whole journal is quicker than a search for each.
_FEW = 20


class DeletedUsers:
    """The run's lists, read again whenever they change. They work when the store does not."""

    def __init__(self, run: Path, config: Config) -> None:
        self._run, self._config, self._files = run, config, deletion_lists(run, config)
        self._read: tuple[list[tuple[int, int]], set[str]] = [], set()

    def all(self) -> set[str]:
        stamps = []
        for file in self._files:
            with suppress(FileNotFoundError):
                details = file.stat()
                stamps.append((details.st_size, details.st_mtime_ns))
        if stamps != (read := self._read)[0]:
            read = self._read = stamps, deleted_users(self._run, self._config)
        return read[1]

    def has(self, user: str) -> bool:
        return user in self.all()

    def add(self, users: Iterable[str | int]) -> list[str]:
        """Returns the IDs as events would give them."""
        if not self._config.events.user:
            raise UserError("This run has no users: its config has no events.user.")
        rows = [{"id": user} for user in ([users] if isinstance(users, str | int) else users)]
        ids = read_column(Batch(rows, self._config.events, "users", "UTC", ["id"]).table, "id", "id", required=True)
        if broken := [user for user in ids if "\n" in user or "\r" in user]:
            raise UserError(f"{broken[0]!r} has a line break, so it cannot go on the list of deleted users.")
        note_deleted(self._run, self._config, set(ids) - self.all())
        return ids


def erase_users(users: Iterable[str | int], lists: DeletedUsers, backend: Backend, log: ImpressionLog | None) -> None:
    """The lists come first: whatever fails after that, the users are served as guests."""
    people = {digest("user", user) for user in lists.add(users)}
    try:
        backend.write(partial(_erase_state, people))
        # No entry can be added for them now, so other writers need not wait for this search.
        for prefix in people if len(people) <= _FEW else [b""]:
            for piece in backend.scan("journal", prefix):
                if theirs := [key for key in piece if key[:8] in people]:
                    backend.write(partial(_erase_entries, theirs))
    except StoreDown as error:
        raise StoreDown(
            f"{error} The deletion is noted and is honoured. Repeat it to erase the stored data."
        ) from error
    finally:
        if log:
            with log.turn():
                log.erase(list(people))


def _erase_state(people: set[bytes], transaction: Transaction) -> None:
    header, draft = read_header(transaction), read_header(transaction, "draft")
    keys = {key: None for person in people for key in user_keys(person)}
    transaction.put("people", dict.fromkeys(people, DELETED))
    if header:
        transaction.put("state", keys)
    if draft:
        transaction.put("draft", keys)
        transaction.put("changed", dict.fromkeys(people, b"1"))


def _erase_entries(keys: list[bytes], transaction: Transaction) -> None:
    transaction.put("journal", dict.fromkeys(keys))
