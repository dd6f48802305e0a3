"""The files of a prepared folder that both a preparation and a catalogue refresh write."""

from pathlib import Path

import polars as pl

from tfrec.data.facts import Facts
from tfrec.data.history import History
from tfrec.data.log import PAST, TEST, Log
from tfrec.data.prepared import history_folder
from tfrec.data.storage import append_array, write_frame
from tfrec.data.summary import Moments
from tfrec.data.tally import reading_slots
from tfrec.errors import UserError
from tfrec.features.schema import Schema


def begin_folder(folder: Path) -> None:
    """Files are never written over: they may be mapped, or shared with another folder."""
    if any(folder.glob("*.arrow")):
        raise UserError(f"{folder} already holds a prepared log. Use a new folder.")
    folder.mkdir(parents=True, exist_ok=True)


def write_vocabularies(vocabularies: dict[str, pl.Series], folder: Path) -> dict[str, str]:
    """Returns the files' digests."""
    (folder / "vocabularies").mkdir()
    return {
        name: write_frame(values.to_frame("value"), folder / "vocabularies" / f"{index}.arrow")
        for index, (name, values) in enumerate(vocabularies.items())
    }


def write_histories(log: Log, schema: Schema, facts: Facts, moments: Moments, folder: Path) -> None:
    bits = schema.task_bits() if schema.has_history else 0
    facts = facts[facts.tasks & bits != 0]
    History.of(log, facts, bits).save(history_folder(folder, with_test=True))
    facts = facts[(log.column("split")[facts.row] != TEST) & (facts.time < moments.end_without_test)]
    History.of(log, facts, bits).save(history_folder(folder, with_test=False))


def write_slots(log: Log, folder: Path) -> None:
    if log.within(PAST).any():
        append_array(folder / "readings" / "slots", reading_slots(log))
