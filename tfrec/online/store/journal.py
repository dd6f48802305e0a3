"""From reports to facts. Reports that may be about one impression share a journal entry.

An entry's facts depend only on the reports that it holds, not on their order. Recording applies the difference between
its facts before and after, so a repeat changes nothing and a later click adds only the click.
"""

import os
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

from pydantic_core import from_json

from tfrec.config import Config
from tfrec.features.schema import Schema
from tfrec.features.statistics import MS_PER_HOUR
from tfrec.online.store.keys import digest
from tfrec.online.store.reports import Report


class Fact(NamedTuple):
    """As in `tfrec.data.facts`: an impression with the labels known at once, or a label that arrived later."""

    user: str | None
    item: str
    query: str | None
    scene: str | None
    time: int
    shown: bool
    tasks: int


# How many times to count each. A negative number takes a fact back.
Difference = dict[Fact, int]


def parse_entry(value: bytes | None) -> list[Report]:
    return [Report(*fields) for fields in from_json(value)] if value else []


def _earliest_first(reports: Iterable[Report]) -> list[Report]:
    return sorted(reports, key=lambda report: (report.time, report.query or "", report.scene or "", report.item))


def _combined(reports: Sequence[Report]) -> Report:
    """Several reports of one impression. The earliest that gives a value decides it."""
    ordered = _earliest_first(reports)
    known: dict[str, int] = {}
    for report in ordered:
        known |= {task: min(time, known.get(task, time)) for task, time in report.known.items()}
    query, scene = (next(filter(None, (getattr(each, name) for each in ordered)), None) for name in ("query", "scene"))
    return ordered[0]._replace(query=query, scene=scene, known=known)


class Journal:
    def __init__(self, config: Config, schema: Schema) -> None:
        self._bits = {task.name: 1 << index for index, task in enumerate(schema.tasks)}
        self.typed = config.events.type is not None
        self._windows = {
            name: (task.window_hours or config.events.window_hours) * MS_PER_HOUR for name, task in config.tasks.items()
        }

    def key(self, report: Report) -> bytes:
        """It starts with the user's digest, so that a user's entries can be found."""
        if self.typed and (report.user or report.request):
            identity = f"pair\0{report.user or report.request}\0{report.item}"
        elif report.id:
            identity = f"id\0{report.id}"
        elif report.request:
            identity = f"request\0{report.request}\0{report.item}"
        else:
            # Logs do hold distinct rows with the same user, item and time, and training counts each.
            return digest("user", report.user) + os.urandom(12)
        return digest("user", report.user) + blake2b(identity.encode(), digest_size=12).digest()

    def is_news(self, entry: Sequence[Report], report: Report) -> bool:
        if not entry:
            return True
        if not self.typed:
            return _combined([*entry, report]) != _combined(entry)
        if report.id:
            return all(report.id != each.id for each in entry)
        return all(report._replace(log_end=each.log_end) != each for each in entry)

    def events(self, entry: Sequence[Report]) -> Sequence[Report]:
        """One report for each impression, with all that is known about it."""
        if len(entry) < 2:
            return entry
        return self._joined(entry) if self.typed else [_combined(entry)]

    def _joined(self, entry: Sequence[Report]) -> list[Report]:
        """As `tfrec.data.tables.actions`, but an action without an impression counts on its own."""
        ordered = _earliest_first(entry)
        impressions = [each._replace(known=dict(each.known)) for each in ordered if each.shown]
        alone = []
        for action in (each for each in ordered if not each.shown):
            for task, time in action.known.items():
                earlier = [each for each in impressions if 0 <= time - each.time <= self._windows.get(task, 0)]
                own = [each for each in earlier if action.request and each.request == action.request]
                if earlier:
                    (own or earlier)[-1].known.setdefault(task, time)
                else:
                    alone.append(action._replace(known={task: time}))
        return impressions + alone

    def count(self, events: Iterable[Report], sign: int, difference: Difference) -> None:
        """Adds the events' facts to `difference`, or with a `sign` of -1 takes them away."""
        for _, _, user, item, query, scene, time, shown, known, _ in events:
            at_once, facts = 0, []
            for task, known_at in known.items():
                # An entry may be older than the tasks in force.
                if known_at <= time:
                    at_once |= self._bits.get(task, 0)
                elif task in self._bits:
                    facts.append(Fact(user, item, query, scene, known_at, False, self._bits[task]))
            if shown or at_once:
                facts.append(Fact(user, item, query, scene, time, shown, at_once))
            for fact in facts:
                if total := difference.pop(fact, 0) + sign:
                    difference[fact] = total
