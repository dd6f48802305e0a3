"""The transaction that records a batch."""

from collections.abc import Sequence

from pydantic_core import to_json

from tfrec.online.store.backend import Transaction
from tfrec.online.store.header import read_checked
from tfrec.online.store.impressions import Update
from tfrec.online.store.journal import Difference, Journal, parse_entry
from tfrec.online.store.people import DELETED
from tfrec.online.store.reports import Report
from tfrec.online.store.state import State


def record_reports(
    state: State, journal: Journal, reports: Sequence[tuple[int, bytes, Report]], now: int, transaction: Transaction
) -> list[Update]:
    """`reports` come with their rows in the batch and their journal keys. Returns what was news."""
    header, _ = read_checked(transaction, state.layout)
    keys = list({key for _, key, _ in reports})
    users = list({key[:8] for key in keys})
    deleted = {user for user, value in zip(users, transaction.get("people", users), strict=True) if value == DELETED}
    stored = dict(zip(keys, map(parse_entry, transaction.get("journal", keys)), strict=True))
    grown: dict[bytes, list[Report]] = {}
    updates = []
    for row, key, report in reports:
        entry = grown.get(key) or stored[key]
        if key[:8] in deleted or not journal.is_news(entry, report):
            continue
        grown[key] = [*entry, report]
        if entry and not journal.typed:
            updates.append(Update(key, row, journal.events(entry)[0], journal.events(grown[key])[0]))
        else:
            updates.append(Update(key + b"%d" % len(entry) if entry else key, row, None, report))
    if not grown:
        return []

    difference: Difference = {}
    journal.count((event for key in grown for event in journal.events(stored[key])), -1, difference)
    journal.count((event for entry in grown.values() for event in journal.events(entry)), 1, difference)
    state.apply(transaction, "state", header, difference)
    transaction.put("journal", {key: to_json(entry) for key, entry in grown.items()})
    if header.successor:
        transaction.put("changed", dict.fromkeys(grown, b"1"))
    header.latest = max(header.latest, min(now, max((fact.time for fact in difference), default=0)))
    transaction.put("state", header.change())
    return updates
