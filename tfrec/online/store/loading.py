"""Loading a run. The new state is built aside while the old one serves and records, and takes over in one step."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

from pydantic_core import from_json, to_json

from tfrec.errors import UserError
from tfrec.online.store.backend import Backend, Transaction
from tfrec.online.store.baseline import Baseline
from tfrec.online.store.header import read_header
from tfrec.online.store.journal import Difference, Journal, parse_entry
from tfrec.online.store.keys import digest, offers_key
from tfrec.online.store.offers import parse_changes
from tfrec.online.store.people import DELETED
from tfrec.online.store.reports import Report
from tfrec.online.store.state import State, user_keys

_PIECE = 20_000
# In the `changed` table, these keys are users and the longer ones are journal entries.
_USER_BYTES = 8


class Loading:
    def __init__(self, backend: Backend, state: State, journal: Journal, baseline: Baseline, repeat_ms: float) -> None:
        self._backend, self._state, self._journal, self._baseline = backend, state, journal, baseline
        self._header = baseline.header
        self._forget_before = self._header.end_time - repeat_ms
        # How many of each entry's reports the draft has. Entries only grow.
        self._replayed: dict[bytes, int] = {}

    def run(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        self._backend.write(self._begin)
        remaining = iter(pairs)
        while piece := dict(islice(remaining, _PIECE)):
            self._step(lambda transaction: transaction.put("draft", piece))
        for piece in self._backend.scan("people"):
            self._step(partial(self._erase, [user for user, value in piece.items() if value == DELETED]))
        for piece in self._backend.scan("journal"):
            self._step(partial(self._replay, list(piece)))
        self._step(self._finish)
        # Only now: had the load failed, the old state would still have needed these.
        for piece in self._backend.scan("journal"):
            if old := [key for key, value in piece.items() if self._is_spent(parse_entry(value))]:
                self._backend.write(partial(self._prune_journal, old))
        for piece in self._backend.scan("people"):
            self._backend.write(partial(self._prune_profiles, list(piece)))

    def _begin(self, transaction: Transaction) -> None:
        if serving := read_header(transaction):
            serving.successor = self._header.generation
            transaction.put("state", serving.change())
        transaction.clear("draft")
        transaction.clear("changed")
        transaction.put("draft", self._header.change())
        transaction.put("people", {digest("user", user): DELETED for user in self._baseline.deleted})

    def _step(self, work: Callable[[Transaction], dict[bytes, int] | None]) -> None:
        def checked(transaction: Transaction) -> dict[bytes, int] | None:
            draft = read_header(transaction, "draft")
            if draft is None or draft.generation != self._header.generation:
                raise UserError("This load was given up: another one began, or the store was emptied.")
            return work(transaction)

        if replayed := self._backend.write(checked):
            self._replayed |= replayed

    def _erase(self, users: list[bytes], transaction: Transaction) -> None:
        transaction.put("draft", {key: None for user in users for key in user_keys(user)})

    def _replay(self, keys: list[bytes], transaction: Transaction) -> dict[bytes, int]:
        """Gives the draft what these entries hold and neither it nor the log has."""
        journal, replayed, erased = self._journal, {}, []
        difference: Difference = {}
        people = transaction.get("people", [key[:_USER_BYTES] for key in keys])
        for key, value, person in zip(keys, transaction.get("journal", keys), people, strict=True):
            if person == DELETED:
                erased.append(key)
                continue
            entry = parse_entry(value)
            counted = journal.events(entry[: self._replayed[key]]) if key in self._replayed else self._logged(entry)
            journal.count(journal.events(entry), 1, difference)
            journal.count(counted, -1, difference)
            replayed[key] = len(entry)
        self._state.apply(transaction, "draft", self._header, difference)
        transaction.put("journal", dict.fromkeys(erased))
        return replayed

    def _logged(self, entry: list[Report]) -> list[Report]:
        """A log that has not grown since a report was recorded does not hold it, however late the report was."""
        older = [report for report in entry if report.log_end < self._header.end_time]
        return list(filter(None, map(self._baseline.logged, self._journal.events(older))))

    def _finish(self, transaction: Transaction) -> None:
        changed = list({key for piece in transaction.scan("changed") for key in piece})
        header, offers = self._header.model_copy(), {}
        if serving := read_header(transaction):
            changes = parse_changes(transaction.get("state", [offers_key(number) for number in range(serving.offers)]))
            offers = {(each.item, each.role): each for each in changes if each.time >= header.made_at}
            header.latest = max(header.latest, serving.latest)
        self._replay([key for key in changed if len(key) > _USER_BYTES], transaction)
        self._erase([key for key in changed if len(key) == _USER_BYTES], transaction)
        header.offers = 1
        transaction.put("draft", header.change() | {offers_key(0): to_json(list(offers.values()))})
        transaction.clear("changed")
        transaction.promote()

    def _is_spent(self, entry: list[Report]) -> bool:
        return all(
            report.log_end < self._header.end_time and max([report.time, *report.known.values()]) < self._forget_before
            for report in entry
        )

    def _prune_journal(self, keys: list[bytes], transaction: Transaction) -> None:
        entries = zip(keys, transaction.get("journal", keys), strict=True)
        transaction.put("journal", {key: None for key, value in entries if self._is_spent(parse_entry(value))})

    def _prune_profiles(self, users: list[bytes], transaction: Transaction) -> None:
        """The run's table of users outdates the changes made before it was read."""
        changes = {}
        for user, value in zip(users, transaction.get("people", users), strict=True):
            if value and value != DELETED:
                newer = {column: each for column, each in from_json(value).items() if each[1] >= self._header.made_at}
                changes[user] = to_json(newer) if newer else None
        transaction.put("people", changes)
