"""The first step of a run. No TensorFlow, so a mistake in the data is reported at once."""

from pathlib import Path

from tfrec.config import Config
from tfrec.data.deleted import deleted_users, note_deleted
from tfrec.data.preparation import prepare
from tfrec.data.prepared import Prepared
from tfrec.data.refresh import refresh_catalogue
from tfrec.data.run_folder import Run
from tfrec.pipeline.inheritance import INHERITED, check_same_models, inherit, share_files
from tfrec.pipeline.progress import console, step


def print_notes(notes: list[str]) -> None:
    for note in notes:
        console.print(f"Note: {note}", soft_wrap=True)


def prepare_into(run: Run, config: Config, start_from: Run | None = None) -> Path:
    """Returns the new folder, which is not the run's until it is committed. `start_from` makes it a warm start."""
    earlier = None
    if start_from:
        then = start_from.config()
        earlier, models = Prepared(start_from.part("prepared", then), then), start_from.part("models", then)
        check_same_models(models, config)
        note_deleted(run.path, config, deleted_users(start_from.path, then) - deleted_users(run.path, config))
    with step("Preparing examples") as progress:
        folder = run.new_part("prepared", config)
        notes = prepare(config, folder, earlier=earlier, deleted=deleted_users(run.path, config))
        prepared = Prepared(folder, config)
        if earlier:
            inherit(earlier, models, prepared)
        progress.note = f"{prepared.log.events.height:,} rows"
    print_notes(notes)
    return folder


def refresh_into(run: Run, items: Path | None) -> None:
    """Gives a trained run the catalogue as it now is, in its own file or in `items`."""
    config = run.config()
    earlier, models = Prepared(run.part("prepared", config), config), run.part("models", config)
    if items:
        config.items.path = items.resolve()
    with step("Reading the catalogue"):
        folder = run.new_part("prepared", config)
        notes = refresh_catalogue(earlier, config, folder, deleted_users(run.path, config))
        if (earlier.folder / INHERITED).exists() and not (folder / INHERITED).exists():
            share_files(earlier.folder / INHERITED, folder / INHERITED)
    run.commit(config, folder, models)
    print_notes(notes)
