"""What a preparation takes over from an earlier one, and the checks that it still holds."""

import json
from collections.abc import Collection
from functools import partial

import numpy as np
import polars as pl

from tfrec.config import Config
from tfrec.config.tables import LIST_ROW
from tfrec.data.counters import Counters
from tfrec.data.facts import Facts
from tfrec.data.fitting import Fitted
from tfrec.data.forgetting import is_deleted, vocabularies_without
from tfrec.data.log import ROLES, Log, new_numbers
from tfrec.data.prepared import Prepared, map_log
from tfrec.data.states import Checkpoint, renumbered
from tfrec.data.storage import scan_rows
from tfrec.data.summary import data_settings
from tfrec.data.tables.split import named_splits
from tfrec.data.tables.stored import StoredRows
from tfrec.data.timeline import FOREVER
from tfrec.errors import UserError
from tfrec.features.schema import Schema
from tfrec.features.statistics import Statistic

_HASHED_AT_ONCE = 1_000_000


def check_same_settings(earlier: Prepared, config: Config, purpose: str) -> None:
    for section, now in data_settings(config).items():
        then = earlier.summary.settings[section]
        # As text, because the order of tasks and features matters.
        if json.dumps(now) != json.dumps(then):
            key = next((key for key in (*now, *then) if json.dumps(now.get(key)) != json.dumps(then.get(key))), None)
            changed = f"`{section}.{key}`" if key else f"The order of `{section}`"
            raise UserError(
                f"{changed} differs from the earlier run's, and {purpose} needs the same tables, tasks and features. "
                "Change it back, or train from scratch."
            )


def counted_digests(log: Log, schema: Schema, facts: Facts, until: int | None) -> dict[str, int]:
    """Of the facts before a time, and of each attribute that keys them. Numbering and order make no difference.

    Polars may hash differently in another version, which costs one recount.
    """
    if until is None or not schema.statistics:
        return {}
    facts, total = facts.between(-FOREVER, until), 0
    ids = {role: log.described_by(role)[1]["id"].hash().to_numpy() for role in ROLES}
    occurs = {role: np.zeros(len(ids[role]), bool) for role in ROLES}
    for start in range(0, len(facts), _HASHED_AT_ONCE):
        some = facts[start : start + _HASHED_AT_ONCE]
        columns = {"time": some.time, "tasks": some.tasks, "shown": some.shown}
        for role in ROLES:
            numbers = log.column(role)[some.row]
            columns[role], occurs[role][numbers] = ids[role][numbers], True
        total += _digest(pl.DataFrame(columns))
    digests = {"facts": total % 2**64}
    for part in sorted({part for statistic in schema.statistics for part in statistic.parts} - set(ROLES)):
        role, table = log.described_by(part)
        used = table.select("id", number=f"part/{part}").filter(occurs[role])
        digests[part] = _digest(used.join(log.part_values(part), on="number").drop("number"))
    return digests


def _digest(frame: pl.DataFrame) -> int:
    return int(frame.hash_rows().to_numpy().sum())


class WarmStart:
    def __init__(self, earlier: Prepared, config: Config, deleted: Collection[str]) -> None:
        if earlier.fitted_until is None or config.events.time is None:
            raise UserError("A warm start needs events.time in both runs, to tell the new rows from the old.")
        check_same_settings(earlier, config, "a warm start")
        self._earlier, self._config, self._deleted, self.since = earlier, config, deleted, earlier.fitted_until
        self._changed: set[str] = set()
        self._numbers: dict[str, np.ndarray] = {}

    def stored_rows(self) -> StoredRows:
        # Not `earlier.log`, which may be a view with other splits.
        folder, settings = self._earlier.folder, self._config.events
        log = map_log(folder)

        def events(rows: np.ndarray) -> pl.DataFrame:
            numbered = log.events[rows]
            ids = {role: log.described_by(role)[1]["id"][numbered[role]] for role in ROLES[:3]}
            if settings.request == LIST_ROW:
                # The new files' lists are numbered from 1 again.
                ids["request"] = "stored " + numbered["request"].cast(pl.String)
            elif settings.request:
                ids["request"] = pl.read_parquet(folder / "request_ids.parquet", glob=False)["request"][rows]
            return numbered.with_columns(**ids, split=named_splits(numbered["split"].to_numpy()))

        forgotten = is_deleted(log.users, self._deleted).to_numpy()[log.column("user")]
        return StoredRows(
            self.since, log.column("time"), forgotten, events, partial(scan_rows, folder / "source.parquet")
        )

    def fitted(self) -> Fitted:
        return self._earlier.schema, vocabularies_without(self._earlier, self._deleted)

    def compare(self, log: Log, facts: Facts) -> list[str]:
        """Finds out which stored counters still hold, and returns notes on those that do not."""
        now = counted_digests(log, self._earlier.schema, facts, self.since)
        self._changed = {name for name, digest in now.items() if digest != self._earlier.summary.counted.get(name)}
        if "facts" in self._changed:
            return ["The events before the warm start differ from the earlier run's, so statistics were counted anew."]
        return [
            f"The {part} of earlier events has changed, so its statistics were counted anew."
            for part in sorted(self._changed)
        ]

    def carried(self, statistic: Statistic, log: Log) -> tuple[Counters, int] | None:
        """The stored counters in the numbers of `log`, and their time, unless they are out of date."""
        if self._changed & {"facts", *statistic.parts}:
            return None
        earlier = self._earlier
        for part in set(statistic.parts) - set(self._numbers):
            self._numbers[part] = new_numbers(earlier.log, log, part)
        checkpoint = earlier.summary.moments.checkpoints.index(Checkpoint(self.since, True))
        counters = earlier.states[earlier.schema.statistics.index(statistic)].counters(checkpoint)
        return renumbered(counters, statistic, self._numbers), self.since
