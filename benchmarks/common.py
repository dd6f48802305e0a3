"""What the quality benchmarks share: training a config with some settings changed, and printing Markdown."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfrec.quiet import import_tensorflow

import_tensorflow()

from tfrec.config import Config, load_config  # noqa: E402
from tfrec.data.run_folder import Run  # noqa: E402
from tfrec.pipeline.loaded_run import LoadedRun  # noqa: E402
from tfrec.pipeline.prepare import prepare_into  # noqa: E402
from tfrec.pipeline.train_run import train_into  # noqa: E402


def merged(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {key: merged(settings.get(key, {}), value) for key, value in changes.items() if isinstance(value, dict)}
    return settings | changes | nested


def changed(config_file: Path, **changes: Any) -> Config:
    return Config.model_validate(merged(load_config(config_file).model_dump(exclude_unset=True), changes))


@contextmanager
def trained(config: Config) -> Iterator[LoadedRun]:
    """A run in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder, Run.open(Path(folder), create=True) as run:
        train_into(run, config, prepare_into(run, config))
        yield LoadedRun(run)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print(
            "| " + " | ".join(f"{each:.4f}" if isinstance(each, float) else str(each) for each in row) + " |",
            flush=True,
        )
