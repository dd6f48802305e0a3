"""Commands that make and measure a run."""

import os
from contextlib import ExitStack, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tfrec.cli.startup import start_tensorflow
from tfrec.errors import UserError

if TYPE_CHECKING:
    from tfrec.data.run_folder import Run

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The config file.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
NewRun = Annotated[Path, typer.Option("--out", metavar="RUN", help="A new or empty folder, or an earlier run.")]
WarmStart = Annotated[
    Path | None, typer.Option(metavar="RUN", help="Continue from this run, on the new days. It may be --out itself.")
]
Force = Annotated[bool, typer.Option("--force", help="Publish even if the version in service does better.")]


class Split(StrEnum):
    train = "train"
    valid = "valid"
    test = "test"


class Before(StrEnum):
    test = "test"


def _earlier(stack: ExitStack, path: Path | None, run: "Run") -> "Run | None":
    from tfrec.data.run_folder import Run

    if path is None:
        return None
    return run if path.resolve() == run.path.resolve() else stack.enter_context(Run.open(path))


def run(config_file: ConfigFile, out: NewRun, warm_start: WarmStart = None, force: Force = False) -> None:
    """Prepare, train, evaluate and export. After a kill, the same command resumes training."""
    from tfrec.cli.summary import print_summary
    from tfrec.config import load_config
    from tfrec.data.run_folder import Run
    from tfrec.pipeline.prepare import prepare_into

    config = load_config(config_file)
    if config.distribute.strategy_in(os.environ) not in ("none", "mirrored"):
        raise UserError("On a cluster, use `tfrec prepare` once, `tfrec train` in every task, and then `tfrec export`.")
    with Run.open(out, create=True) as folder:
        with ExitStack() as stack:
            prepared = prepare_into(folder, config, _earlier(stack, warm_start, folder))
        start_tensorflow()
        from tfrec.pipeline.cluster import join_cluster
        from tfrec.pipeline.loaded_run import LoadedRun
        from tfrec.pipeline.train_run import train_into

        cluster = join_cluster(config.distribute, out)
        loaded = LoadedRun(folder, bench=train_into(folder, config, prepared, cluster))
        print_summary(loaded.evaluate())
        typer.echo(f"Report: {out / 'report.html'}")
        typer.echo(f"Export: {loaded.export(force=force)}")


def prepare(config_file: ConfigFile, out: NewRun, warm_start: WarmStart = None) -> None:
    """Turn the tables into point-in-time examples. An earlier run's models are dropped; its exports stay."""
    from tfrec.config import load_config
    from tfrec.data.run_folder import Run
    from tfrec.pipeline.prepare import prepare_into

    config = load_config(config_file)
    with Run.open(out, create=True) as folder, ExitStack() as stack:
        folder.commit(config, prepare_into(folder, config, _earlier(stack, warm_start, folder)), None)


def train(path: RunFolder) -> None:
    """Train a prepared run with the settings in its config.yaml, or resume. On a cluster, run this in every task."""
    from tfrec.data.run_folder import Run

    folder = Run(path)
    config = folder.config()
    prepared = folder.part("prepared", config)
    start_tensorflow()
    from tfrec.pipeline.cluster import join_cluster
    from tfrec.pipeline.train_run import train_into

    cluster = join_cluster(config.distribute, path)
    with Run.open(path, write=True) if cluster.is_chief else nullcontext(folder) as folder:
        if folder.part("prepared", config) != prepared:
            raise UserError(f"{path} was prepared again just now. Start the training again.")
        train_into(folder, config, prepared, cluster)


def evaluate(
    path: RunFolder,
    split: Annotated[Split | None, typer.Option(help="Default: test, or valid if there are no test rows.")] = None,
) -> None:
    """Measure a trained run, and write metrics.json and report.html."""
    from tfrec.cli.summary import print_summary
    from tfrec.data.run_folder import Run

    with Run.open(path, write=True) as folder:
        start_tensorflow()
        from tfrec.pipeline.loaded_run import LoadedRun

        print_summary(LoadedRun(folder).evaluate(split))


def export(
    path: RunFolder,
    before: Annotated[
        Before | None, typer.Option(help="Leave the test rows out of the snapshot, to measure on them.")
    ] = None,
    to: Annotated[Path | None, typer.Option(help="A model base path. Default: export.path, or the run's own.")] = None,
    force: Force = False,
) -> None:
    """Publish the run as the next version of its SavedModel."""
    from tfrec.data.run_folder import Run

    with Run.open(path) as folder:
        start_tensorflow()
        from tfrec.pipeline.loaded_run import LoadedRun

        typer.echo(LoadedRun(folder, with_test=before is None).export(to, force=force))


def refresh(
    path: RunFolder,
    items: Annotated[Path | None, typer.Option(help="The whole catalogue. Default: items.path, read again.")] = None,
) -> None:
    """Publish a new version with items added, changed and removed, without training."""
    from tfrec.data.run_folder import Run
    from tfrec.pipeline.prepare import refresh_into

    with Run.open(path, write=True) as folder:
        refresh_into(folder, items)
        start_tensorflow()
        from tfrec.pipeline.loaded_run import LoadedRun

        typer.echo(LoadedRun(folder).export())


def predict(
    path: RunFolder,
    out: Annotated[Path, typer.Option(metavar="FILE.parquet", help="Where to write.")],
    split: Split = Split.test,
) -> None:
    """Write a split's rows with a calibrated p_<task> for each task, from each row's point-in-time state."""
    from tfrec.cli.files import writing
    from tfrec.data.run_folder import Run

    if out.suffix != ".parquet":
        raise UserError(f"--out must name a .parquet file, not {out}.")
    with Run.open(path) as folder, writing(out) as draft:
        start_tensorflow()
        from tfrec.pipeline.loaded_run import LoadedRun

        LoadedRun(folder).predict(split).write_parquet(draft)
