"""From the user's tables to a prepared folder, from scratch or on top of an earlier one."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from tfrec.config import Config
from tfrec.data.facts import Facts, collect_facts
from tfrec.data.fitting import fit_schema
from tfrec.data.log import Log
from tfrec.data.numbering import number_log
from tfrec.data.prepared import LOG_TABLES, Prepared, map_log, statistic_path
from tfrec.data.states import append_states
from tfrec.data.storage import append_array, write_frame
from tfrec.data.summary import Moments, Summary, data_settings, find_moments
from tfrec.data.tables import Frames, read_tables
from tfrec.data.tally import Tally
from tfrec.data.warm_start import WarmStart, counted_digests
from tfrec.data.writing import begin_folder, write_histories, write_slots, write_vocabularies
from tfrec.features.fields import declare_fields
from tfrec.features.schema import Schema


def prepare(
    config: Config,
    folder: Path,
    *,
    frames: Frames | None = None,
    earlier: Prepared | None = None,
    deleted: Collection[str] = (),
) -> list[str]:
    """Reads the tables and fills `folder`, which must not have been prepared into. Returns notes for the user.

    `frames` stand in for files, `earlier` makes this a warm start, and nothing of the `deleted` users is written.
    """
    warm = WarmStart(earlier, config, deleted) if earlier else None
    stored = warm.stored_rows() if warm else None
    tables = read_tables(config, frames, deleted=deleted, stored=stored)
    begin_folder(folder)
    (stored.whole_source(tables.source) if stored else tables.source.lazy()).sink_parquet(folder / "source.parquet")
    tables.source = tables.source.clear()
    if "request" in tables.events:
        tables.events.select("request").write_parquet(folder / "request_ids.parquet")
    declared, notes = declare_fields(config), tables.notes
    log, audience = number_log(tables, config, declared, earlier.summary.audience if earlier else None)
    files = {name: write_frame(getattr(log, name), folder / f"{name}.arrow") for name in LOG_TABLES}
    # From here on the tables are mapped, which leaves the memory to the statistics.
    del tables, stored
    log = map_log(folder)

    schema, vocabularies = fit_schema(log, config, declared, warm.fitted() if warm else None)
    files |= write_vocabularies(vocabularies, folder)
    del vocabularies
    facts = collect_facts(log, with_test=True)
    moments = find_moments(log, config, facts, warm.since if warm else None)
    write_histories(log, schema, facts, moments, folder)
    if warm:
        notes += warm.compare(log, facts)
    _write_statistics(log, schema, facts, moments, config, warm, folder)
    summary = Summary(
        settings=data_settings(config),
        audience=audience,
        moments=moments,
        counted=counted_digests(log, schema, facts, moments.fitted_until),
        files=files,
    )
    (folder / "summary.json").write_text(summary.model_dump_json(), encoding="utf-8")
    (folder / "schema.json").write_text(schema.model_dump_json(), encoding="utf-8")
    return notes


def _write_statistics(
    log: Log, schema: Schema, facts: Facts, moments: Moments, config: Config, warm: WarmStart | None, folder: Path
) -> None:
    write_slots(log, folder)
    tally = Tally(log, schema, facts, moments.checkpoints, moments.end_without_test, config.features.partition_rows)
    # Statistics whose keys begin alike share one arrangement of the facts.
    for statistic in sorted(schema.statistics, key=lambda each: each.parts):
        keep = partial(append_states, statistic_path(folder, "counters", statistic))
        start = warm.carried(statistic, log) if warm else None
        append_array(statistic_path(folder, "readings", statistic), tally.run(statistic, keep, *(start or ())))
