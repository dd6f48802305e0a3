"""Independent work at the same time. These models are many small ops, and one of them keeps about one core busy."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from itertools import islice
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Job = Callable[[], object]
_THREADS = min(os.cpu_count() or 1, 4)
# By default a thread waits 5 ms for the interpreter after each NumPy call, if another is tracing a graph.
_SWITCH_SECONDS = 0.0002
_failure: ContextVar[Event | None] = ContextVar("failure", default=None)


class _Stopped(Exception):
    """The work beside this has failed."""


def stop_if_failed() -> None:
    """Long work calls this now and then, so that an error or Ctrl-C in one thread ends the other."""
    if (failure := _failure.get()) and failure.is_set():
        raise _Stopped


@contextmanager
def beside(jobs: Sequence[Job], *, overlap: bool = True) -> Iterator[None]:
    """Runs the jobs in turn on another thread during the block, or without `overlap` after it."""
    if not (jobs and overlap):
        yield
        for job in jobs:
            job()
        return
    failure, interval = Event(), sys.getswitchinterval()

    def run() -> None:
        try:
            for job in jobs:
                job()
        except BaseException:
            failure.set()
            raise

    with ThreadPoolExecutor(1) as thread:
        token = _failure.set(failure)
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            done = thread.submit(copy_context().run, run)
            with suppress(_Stopped):
                yield
            done.result()
        finally:
            failure.set()
            _failure.reset(token)
            sys.setswitchinterval(interval)


def mapped(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on a few threads, reading only a few items ahead. The first runs alone, as it may trace a graph."""
    items = iter(items)
    yield from map(function, islice(items, 1))
    with ThreadPoolExecutor(_THREADS) as threads:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(threads.submit(function, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
