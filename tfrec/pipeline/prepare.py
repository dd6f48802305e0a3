"""The first step of a run. No TensorFlow, so a mistake in the data is reported at once."""

from pathlib import Path

from tfrec.config import Config
from tfrec.data.prepared import prepare
from tfrec.data.run_folder import Run
from tfrec.data.tables import read_tables
from tfrec.pipeline.progress import console, step


def prepare_into(run: Run, config: Config) -> Path:
    """Returns the new folder, which is not the run's until it is committed."""
    with step("Preparing examples") as progress:
        tables = read_tables(config)
        folder = run.new_part("prepared", config)
        prepare(tables, config, folder)
        progress.note = f"{tables.events.height:,} rows"
    for note in tables.notes:
        console.print(f"Note: {note}", soft_wrap=True)
    return folder
