"""Progress on standard error: bars on a terminal, and one line for each finished step anywhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False)


class Step:
    def __init__(self, progress: Progress, title: str, total: int | None) -> None:
        self._progress, self._task = progress, progress.add_task(title, total=total, note="")
        self.note = ""

    def advance(self, by: int = 1) -> None:
        self._progress.update(self._task, advance=by, note=self.note)


@contextmanager
def step(title: str, total: int | None = None) -> Iterator[Step]:
    start = time.monotonic()
    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    note = TextColumn("{task.fields[note]}", markup=False)
    with Progress(*columns, note, console=console, transient=True, disable=not console.is_terminal) as progress:
        current = Step(progress, title, total)
        yield current
    console.print(f"{title:<36}{time.monotonic() - start:6.1f} s  {current.note}".rstrip(), soft_wrap=True)
