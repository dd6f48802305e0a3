"""Commands for a run's feature store."""

from pathlib import Path
from typing import Annotated

import typer

RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]


def load_store(run: RunPath) -> None:
    """Load the run into its feature store. Requests go on meanwhile, and events that its log lacks are kept."""
    from tfrec.online.store import FeatureStore

    store = FeatureStore.of_run(run)
    store.load()
    typer.echo(f"Loaded {store.prepared.name} into the store at {store.backend.place}.")


def delete_user(run: RunPath, users: Annotated[list[str], typer.Argument(metavar="USER...", help="User IDs.")]) -> None:
    """Erase users from the store and the impression log, and keep them out of later exports and training."""
    from tfrec.data.run_folder import Run
    from tfrec.online.store.deletion import DeletedUsers, erase_users
    from tfrec.online.store.feature_store import open_backend
    from tfrec.online.store.impressions import ImpressionLog

    # Not through `FeatureStore`: this must work on any run, even one whose config no longer fits its training.
    config = Run(run).config()
    log = ImpressionLog(config.store.impressions, config) if config.store.impressions else None
    erase_users(users, DeletedUsers(run, config), open_backend(run, config), log)
    typer.echo("Deleted. Earlier exports, the run's prepared log and your own files still hold their data.")
