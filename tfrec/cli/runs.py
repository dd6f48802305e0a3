"""Commands that make and measure a run."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tfrec.errors import UserError
from tfrec.quiet import import_tensorflow

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The config file.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
NewRun = Annotated[Path, typer.Option("--out", metavar="RUN", help="A new or empty folder, or an earlier run.")]


class Split(StrEnum):
    train = "train"
    valid = "valid"
    test = "test"


class Before(StrEnum):
    test = "test"


def run(config_file: ConfigFile, out: NewRun) -> None:
    """Prepare, train, evaluate and export."""
    from tfrec.cli.summary import print_summary
    from tfrec.config import load_config
    from tfrec.data.run_folder import Run
    from tfrec.pipeline.prepare import prepare_into

    config = load_config(config_file)
    with Run.open(out, create=True) as folder:
        prepared = prepare_into(folder, config)
        import_tensorflow()
        from tfrec.pipeline.steps import LoadedRun, train_into

        train_into(folder, config, prepared)
        loaded = LoadedRun(folder)
        measured = loaded.evaluate()
        version = loaded.export()
    print_summary(measured)
    typer.echo(f"Report: {out / 'report.html'}\nExport: {version}")


def prepare(config_file: ConfigFile, out: NewRun) -> None:
    """Turn the tables into point-in-time examples. An earlier run's models are dropped; its exports stay."""
    from tfrec.config import load_config
    from tfrec.data.run_folder import Run
    from tfrec.pipeline.prepare import prepare_into

    config = load_config(config_file)
    with Run.open(out, create=True) as folder:
        folder.commit(config, prepare_into(folder, config), None)


def train(path: RunFolder) -> None:
    """Train the stages of a prepared run, with the settings in its config.yaml."""
    from tfrec.data.run_folder import Run

    with Run.open(path, write=True) as folder:
        config = folder.config()
        prepared = folder.part("prepared", config)
        import_tensorflow()
        from tfrec.pipeline.steps import train_into

        train_into(folder, config, prepared)


def evaluate(
    path: RunFolder,
    split: Annotated[Split | None, typer.Option(help="Default: test, or valid if there are no test rows.")] = None,
) -> None:
    """Measure a trained run, and write metrics.json and report.html."""
    from tfrec.cli.summary import print_summary
    from tfrec.data.run_folder import Run

    with Run.open(path, write=True) as folder:
        import_tensorflow()
        from tfrec.pipeline.steps import LoadedRun

        print_summary(LoadedRun(folder).evaluate(split))


def export(
    path: RunFolder,
    before: Annotated[
        Before | None, typer.Option(help="Leave the test rows out of the snapshot, to measure on them.")
    ] = None,
    to: Annotated[Path | None, typer.Option(help="A model base path. Default: export.path, or the run's own.")] = None,
) -> None:
    """Publish the run as the next version of its SavedModel."""
    from tfrec.data.run_folder import Run

    with Run.open(path) as folder:
        import_tensorflow()
        from tfrec.pipeline.steps import LoadedRun

        typer.echo(LoadedRun(folder, with_test=before is None).export(to))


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
        import_tensorflow()
        from tfrec.pipeline.steps import LoadedRun

        LoadedRun(folder).predict(split).write_parquet(draft)
