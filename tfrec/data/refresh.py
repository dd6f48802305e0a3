"""A prepared log with a newer catalogue, and no new events."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from tfrec.config import Config
from tfrec.data.facts import collect_facts
from tfrec.data.forgetting import is_deleted, vocabularies_without, without_users
from tfrec.data.log import PAST, Log, moves, new_numbers
from tfrec.data.numbering import with_parts
from tfrec.data.prepared import LOG_TABLES, Prepared, statistic_path
from tfrec.data.states import append_states
from tfrec.data.storage import append_array, link, scan_rows, write_frame
from tfrec.data.tables import Frames, read_catalogue
from tfrec.data.tables.wording import count_of
from tfrec.data.warm_start import check_same_settings
from tfrec.data.writing import begin_folder, write_histories, write_slots, write_vocabularies
from tfrec.errors import UserError

_COPIED_AT_ONCE = 1_000_000


def refresh_catalogue(
    earlier: Prepared, config: Config, folder: Path, deleted: Collection[str] = (), *, frames: Frames | None = None
) -> list[str]:
    """Reads only the items table, and returns notes for the user. Files that do not change are shared.

    A removed item is no longer `listed`, but keeps its row and details. Past events stay counted under the shop,
    brand and category that their item had then.
    """
    check_same_settings(earlier, config, "a catalogue refresh")
    earlier, notes = Prepared(earlier.folder, config), list[str]()
    old, schema = earlier.log, earlier.schema
    catalogue = read_catalogue(config, frames, notes)
    was_listed = old.items.filter("listed")["id"]
    if not (staying := was_listed.is_in(catalogue["id"].implode()).sum()):
        raise UserError(
            f"The items table has none of the run's items: its IDs are like {catalogue['id'][0]!r}, and the run's "
            f"like {was_listed[0]!r}. Check items.path, or train from scratch for a new catalogue."
        )
    notes.append(f"Added {count_of(len(catalogue) - staying, 'item')} and removed {len(was_listed) - staying:,}.")
    log = _with_catalogue(old, catalogue)

    begin_folder(folder)
    summary, shared = earlier.summary.model_copy(deep=True), ["schema.json"]
    if forgotten := is_deleted(old.users, deleted).sum():
        log, kept = without_users(log, deleted)
        summary.files |= write_vocabularies(vocabularies_without(earlier, deleted), folder)
        _copy_rows(earlier, kept, folder)
        write_slots(log, folder)
        notes.append(f"Dropped {count_of(forgotten, 'deleted user')}, with {count_of((~kept).sum())} of events.")
    else:
        shared += ["vocabularies", "readings", "source.parquet", "request_ids.parquet"]
    numbered = with_parts(log, schema.fields["item"], summary.audience, old)
    log = numbered if forgotten else replace(numbered, users=old.users, queries=old.queries)
    if log.events is old.events:
        shared.append("history")
    else:
        write_histories(log, schema, collect_facts(log, with_test=True), summary.moments, folder)
    for name in LOG_TABLES:
        if getattr(log, name) is getattr(old, name):
            shared.append(f"{name}.arrow")
        else:
            summary.files[name] = write_frame(getattr(log, name), folder / f"{name}.arrow")
    for name in shared:
        if (earlier.folder / name).exists():
            link(earlier.folder / name, folder / name)
    _carry_counters(earlier, log, folder)
    (folder / "summary.json").write_text(summary.model_dump_json(), encoding="utf-8")
    return notes


def _with_catalogue(log: Log, catalogue: pl.DataFrame) -> Log:
    """New items go before those that only test rows know, which are thus the only ones to move."""
    numbered = catalogue.join(log.items.select("id", "number"), on="id", how="left", maintain_order="left")
    removed = log.items.join(catalogue.select("id"), on="id", how="anti").with_columns(listed=False)
    items = pl.concat([removed, numbered.with_columns(in_test_only=False)], how="diagonal").sort(
        "in_test_only", "number", nulls_last=True, maintain_order=True
    )
    rows = np.zeros(log.items.height, np.int32)
    rows[items["number"].drop_nulls().to_numpy()] = items["number"].is_not_null().arg_true().to_numpy()
    events = log.events.with_columns(item=rows[log.column("item")]) if moves(rows) else log.events
    return replace(log, events=events, items=items)


def _copy_rows(earlier: Prepared, kept: np.ndarray, folder: Path) -> None:
    for name in ("source.parquet", "request_ids.parquet"):
        if (earlier.folder / name).exists():
            scan_rows(earlier.folder / name, np.flatnonzero(kept)).sink_parquet(folder / name)
    kept = kept[~earlier.log.within(PAST)]
    for statistic in earlier.schema.statistics:
        for start in range(0, len(kept), _COPIED_AT_ONCE):
            some = slice(start, start + _COPIED_AT_ONCE)
            readings = earlier.stored_readings(statistic)[some][kept[some]]
            append_array(statistic_path(folder, "readings", statistic), readings)


def _carry_counters(earlier: Prepared, log: Log, folder: Path) -> None:
    parts = {part for statistic in earlier.schema.statistics for part in statistic.parts}
    numbers = {part: new_numbers(earlier.log, log, part) for part in parts}
    moved = {part for part in parts if moves(numbers[part])}
    for statistic, states in zip(earlier.schema.statistics, earlier.states, strict=True):
        target = statistic_path(folder, "counters", statistic)
        if moved.isdisjoint(statistic.parts):
            link(statistic_path(earlier.folder, "counters", statistic), target)
        else:
            append_states(target, [states.renumbered(statistic, numbers)])
