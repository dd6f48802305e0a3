"""The command's entry point. Commands import what they need when they run, so `--help` is quick."""

import gc
import io
import re
import sys

import typer

from tfrec.cli import data, demo, recommend, runs, serving, store, tune
from tfrec.errors import HeldBack, UserError

_NO_ROOM = "No space left on device|Disk quota exceeded|File too large"

app = typer.Typer(
    help="Turn a shop's or a feed's log into a served search-and-recommendation funnel.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(demo.demo, data.init, data.check),
    *(runs.run, runs.prepare, runs.train, runs.evaluate, runs.export, runs.refresh, runs.predict, recommend.recommend),
    tune.tune,
    *(serving.serve, serving.verify, serving.rollback),
    *(store.load_store, store.delete_user),
):
    app.command()(command)


def main() -> None:
    # Output quotes the user's data, which the terminal's encoding may not cover.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except HeldBack as held:
        print(f"Not published. {held} To publish it anyway: tfrec export RUN --force", file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        # Polars and TensorFlow report a full disk as errors of their own.
        if not (cause := re.search(_NO_ROOM, str(error))):
            raise
        print(f"Error: {cause[0]}. Make room and run the command again.", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # Or Python would spend seconds at exit collecting TensorFlow's graphs.
