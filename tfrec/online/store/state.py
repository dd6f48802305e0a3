"""Statistics and histories: how facts change them, and how a request reads them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from tfrec.features.schema import HISTORY_KEPT, Schema
from tfrec.online.store.backend import Reader, Table, Transaction
from tfrec.online.store.catalogue import Catalogue
from tfrec.online.store.counters import Counters, Counts, Parts, declare_counters
from tfrec.online.store.header import Header, layout_of, read_checked
from tfrec.online.store.journal import Difference
from tfrec.online.store.keys import HISTORY, PROFILE, digest, hashes, user_key
from tfrec.online.store.people import DELETED, audience_of, profile_of

# There are fewer kinds of page than this, whichever model the store was loaded for.
_MOST_TAGS = 8


def user_keys(user: bytes) -> list[bytes]:
    """Everything that the state may hold about the user with this digest."""
    return [user_key(user, tag) for tag in (*range(_MOST_TAGS), HISTORY, PROFILE)]


def _dealt(values: Iterable[Any], groups: Sequence[Sequence[bytes]]) -> list[list[Any]]:
    """The values of several lists of keys that were read together."""
    remaining = iter(values)
    return [list(islice(remaining, len(keys))) for keys in groups]


class State:
    """A stored history is a list of [time, item, task bits, query], latest first."""

    def __init__(self, schema: Schema, catalogue: Catalogue) -> None:
        self.schema, self.catalogue, self.layout = schema, catalogue, layout_of(schema)
        self.counters = declare_counters(schema)

    def readings(self, reader: Reader, parts: Parts, time: int, candidates: int | None = None) -> np.ndarray:
        """[candidates, width], or without them the request's own [1, width]."""
        per_candidate = candidates is not None
        shape = 1 if candidates is None else candidates, self.schema.statistics_width(per_candidate=per_candidate)
        readings = np.zeros(shape, np.float32)
        if readings.size:
            counters = [each for each in self.counters if each.per_candidate == per_candidate]
            owners, page_of = zip(
                *(np.unique(parts[each.owner], return_inverse=True) for each in counters), strict=True
            )
            keys = list(map(Counters.page_keys, counters, owners))
            _, values = read_checked(reader, self.layout, list(chain.from_iterable(keys)))
            for each, pages, places in zip(counters, _dealt(values, keys), page_of, strict=True):
                each.read(parts, pages, places, time, readings)
        return readings

    def apply(self, transaction: Transaction, table: Table, header: Header, difference: Difference) -> None:
        """At most once in a transaction, which does not see its own writes."""
        if difference and self.counters:
            self._count(transaction, table, header, difference)
        if difference and self.schema.has_history:
            self._remember(transaction, table, difference)

    def _count(self, transaction: Transaction, table: Table, header: Header, difference: Difference) -> None:
        users, items, queries, scenes, times, shown, tasks = zip(*difference, strict=True)
        parts = self.catalogue.parts(list(items))
        parts |= {"user": hashes("user", users), "query": hashes("query", queries), "scene": hashes("scene", scenes)}
        audiences = self._audiences(transaction, table, header, set(filter(None, users)))
        parts["audience"] = hashes("audience", map(audiences.get, users))
        counts = np.array(tasks)[:, None] >> np.arange(len(self.schema.tasks)) & 1
        if self.schema.labelled:
            counts = np.column_stack([shown, counts])
        signed = Counts(parts, np.array(times), (counts * np.array(list(difference.values()))[:, None])[:, None])
        by_name = {statistic.name: signed for statistic in self.schema.statistics}

        added = [each.entries(by_name) for each in self.counters]
        keys = [each.page_keys(np.unique(new.owners)) for each, new in zip(self.counters, added, strict=True)]
        stored = _dealt(transaction.get(table, list(chain.from_iterable(keys))), keys)
        changes: dict[bytes, bytes] = {}
        for each, new, pages in zip(self.counters, added, stored, strict=True):
            if pages:
                changes.update(each.pages(each.merged(new, pages)))
        transaction.put(table, changes)

    def _audiences(self, reader: Reader, table: Table, header: Header, users: set[str]) -> dict[Any, str | None]:
        if not header.audience:
            return {}
        digests = [digest("user", user) for user in users]
        loaded, changed = (
            reader.get(table, [user_key(each, PROFILE) for each in digests]),
            reader.get("people", digests),
        )
        return {
            user: audience_of(profile_of(profile, changes), header.audience)
            for user, profile, changes in zip(users, loaded, changed, strict=True)
            if changes != DELETED
        }

    def _remember(self, transaction: Transaction, table: Table, difference: Difference) -> None:
        bits, row_of = self.schema.task_bits(), self.catalogue.row_of
        actions = defaultdict(list)
        for fact, times in difference.items():
            if fact.user and fact.tasks & bits:
                actions[fact.user].append(([fact.time, fact.item, fact.tasks & bits, fact.query or ""], times))
        keys = [user_key(digest("user", user), HISTORY) for user in actions]
        changes = {}
        for key, stored, changed in zip(keys, transaction.get(table, keys), actions.values(), strict=True):
            history = from_json(stored) if stored else []
            for action, times in changed:
                history += [action] * times
                for _ in range(min(-times, history.count(action)) if times < 0 else 0):
                    history.remove(action)
            # Simultaneous actions are in the catalogue's order, as in training.
            history.sort(key=lambda action: (action[0], row_of.get(action[1], len(row_of)), action), reverse=True)
            changes[key] = to_json(history[:HISTORY_KEPT])
        transaction.put(table, changes)
