"""The first step of a run. No TensorFlow, so a mistake in the data is reported at once."""

from pathlib import Path

from tfrec.config import Config
from tfrec.data.deleted import deleted_users
from tfrec.data.preparation import prepare
from tfrec.data.prepared import Prepared
from tfrec.data.run_folder import Run
from tfrec.pipeline.progress import console, step


def prepare_into(run: Run, config: Config) -> Path:
    """Returns the new folder, which is not the run's until it is committed."""
    with step("Preparing examples") as progress:
        folder = run.new_part("prepared", config)
        notes = prepare(config, folder, deleted=deleted_users(run.path, config))
        progress.note = f"{Prepared(folder, config).log.events.height:,} rows"
    for note in notes:
        console.print(f"Note: {note}", soft_wrap=True)
    return folder
