"""Commands for exported models: serve, verify and roll back."""

import gc
import logging
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from tfrec.cli.startup import start_tensorflow
from tfrec.errors import UserError
from tfrec.export.versions import find_base
from tfrec.online.limits import Limits

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
RunOrBase = Annotated[Path, typer.Argument(metavar="RUN_OR_BASE_PATH", help="A run, or a folder of numbered versions.")]


def serve(
    path: RunOrBase,
    port: Annotated[int, typer.Option(min=0, max=65535, help="gRPC port; 0 picks a free one.")] = 8500,
    rest_port: Annotated[int, typer.Option(min=0, max=65535, help="REST port; 0 picks a free one.")] = 8501,
    host: Annotated[str, typer.Option(help="Address to listen on. There is no authentication.")] = "127.0.0.1",
    name: Annotated[str | None, typer.Option(help="The model's name. Default: its folder's.")] = None,
    version: Annotated[list[int] | None, typer.Option(help="Serve this version, not the newest. Repeatable.")] = None,
    newest: Annotated[int, typer.Option(min=1, help="How many of the newest versions to serve.")] = 1,
    max_message_bytes: Annotated[
        int, typer.Option(min=1024, max=2**31 - 1, help="Largest request.")
    ] = Limits.message_bytes,
    max_batch: Annotated[int, typer.Option(min=1, help="Most rows in one request.")] = Limits.batch,
    workers: Annotated[int, typer.Option(min=1, help="Requests that run at once.")] = Limits.workers,
    max_queue: Annotated[int, typer.Option(min=0, help="Requests that may wait; more are refused.")] = Limits.queue,
    live: Annotated[
        bool | None, typer.Option(help="Offer a run's live endpoints and page. Default: on loopback only.")
    ] = None,
    allow_host: Annotated[list[str] | None, typer.Option(help="A host name of the live endpoints. Repeatable.")] = None,
) -> None:
    """Serve a model over TensorFlow Serving's gRPC and REST APIs, and pick up new versions. For a run, also live."""
    base = find_base(path, name)
    # The live endpoints change data and ask for no password, so a wider audience must be asked for.
    run = path if live or (live is None and host in _LOOPBACK and _can_be_live(path)) else None
    start_tensorflow()
    from tfrec.online.server import Server

    gc.freeze()  # Or the collection after each unload would walk all of TensorFlow, and stall requests.
    _log_to_terminal()
    name = name or base.resolve().name
    limits = Limits(message_bytes=max_message_bytes, batch=max_batch, workers=workers, queue=max_queue)
    server = Server(
        base,
        name,
        port,
        rest_port,
        host,
        pinned=version or (),
        newest=newest,
        limits=limits,
        run=run,
        host_names=allow_host or (),
    )
    with server:
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        typer.echo(f"Serving {name}: gRPC at {server.address}, REST at {server.rest_url}")
        if server.page_url:
            typer.echo(f"Try it at {server.page_url}")
        stop.wait()


def verify(
    version_dir: Annotated[Path, typer.Argument(help="A version's folder. Given a run or base path, its newest.")],
    custom_ops: Annotated[bool, typer.Option("--custom-ops", help="Check for a server that has ScaNN's ops.")] = False,
) -> None:
    """Check that the stock TensorFlow Serving loader can load and run an export. Exits 1 if not."""
    from tfrec.export.versions import latest

    if not (version_dir / "saved_model.pb").exists() and not (version_dir.name.isdigit() and version_dir.is_dir()):
        version_dir = latest(find_base(version_dir))
    start_tensorflow()
    from tfrec.export import verify as verification

    report = verification.verify(version_dir, custom_ops)
    typer.echo(str(report))
    if not report.ok:
        raise typer.Exit(1)


def rollback(
    path: RunOrBase,
    to: Annotated[int | None, typer.Option(help="The version to restore. Default: the one before the newest.")] = None,
) -> None:
    """Publish an earlier version again, under a new number, so that running servers switch to it."""
    from tfrec.export import versions

    base = find_base(path)
    try:
        restored = versions.rollback(base, to)
    except PermissionError as error:
        raise UserError(f"Cannot write to {base}: {error.strerror}.") from error
    typer.echo(f"Version {restored.name} is a copy of version {versions.original(restored)}: {restored}")


def _can_be_live(path: Path) -> bool:
    """Loads the store, so that a run which cannot have one, such as a read-only copy, is still served."""
    from tfrec.data.run_folder import Run
    from tfrec.online.following import CurrentStore

    try:
        run = Run(path)
    except UserError:
        return False
    try:
        return bool(run.config().events.item and CurrentStore(path))
    except (UserError, OSError) as error:
        typer.echo(f"Serving without the live endpoints. {error}", err=True)
        return False


def _log_to_terminal() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("tfrec.online")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
