"""Progress on standard error: bars on a terminal, and one line for each finished step anywhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from tfrec.pipeline.threads import stop_if_failed

console = Console(stderr=True, markup=False, highlight=False)
# Steps that run at the same time share one display.
_columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
_bars = Progress(*_columns, TextColumn("{task.fields[note]}", markup=False), console=console, transient=True)
_lock = Lock()


class Step:
    def __init__(self, title: str, total: int | None) -> None:
        self.note = ""
        with _lock:
            self._task = _bars.add_task(title, total=total, note="")
            if console.is_terminal:
                _bars.start()

    def advance(self, by: int = 1) -> None:
        stop_if_failed()
        _bars.update(self._task, advance=by, note=self.note)

    def close(self) -> None:
        with _lock:
            _bars.remove_task(self._task)
            if not _bars.tasks:
                _bars.live.stop()


@contextmanager
def step(title: str, total: int | None = None) -> Iterator[Step]:
    start, current = time.monotonic(), Step(title, total)
    try:
        yield current
    finally:
        current.close()
    console.print(f"{title:<36}{time.monotonic() - start:6.1f} s  {current.note}".rstrip(), soft_wrap=True)
