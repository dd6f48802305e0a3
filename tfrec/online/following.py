"""Keeping up with a run that is trained again while it serves."""

import logging
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

from tfrec.data.run_folder import Run
from tfrec.online.store import FeatureStore

logger = logging.getLogger(__name__)

_SECONDS_AFTER_FAILURE = 15.0


class CurrentStore:
    """The store of the run's current prepared log. An embedded one is loaded as needed; Redis is left to its owner."""

    def __init__(self, run: Path) -> None:
        self._run, self._refreshing = run, threading.Lock()
        self._seen = self._stamp()
        self.store = self._opened()

    def _stamp(self) -> list[int]:
        files = self._run / "manifest.json", self._run / "config.yaml"
        return [file.stat().st_mtime_ns for file in files if file.exists()]

    def _opened(self) -> FeatureStore:
        store = FeatureStore.of_run(self._run)
        if not store.config.store.url:
            store.load(again=False)
        return store

    def refresh(self) -> None:
        with self._refreshing:
            if (stamp := self._stamp()) != self._seen:
                run = Run(self._run)
                config = run.config()
                if (config, run.part("prepared", config)) != (self.store.config, self.store.prepared):
                    self.store = self._opened()  # Requests in progress keep the old one, which then closes itself.
                self._seen = stamp


def poll(refresh: Callable[[], None], seconds: float) -> Callable[[], object]:
    """Calls a method from a thread until its object is gone, the program ends or the returned function is called."""
    stop, method = threading.Event(), weakref.WeakMethod(refresh)

    def repeat() -> None:
        pause = seconds
        while not stop.wait(pause):
            try:
                pause = seconds
                (method() or stop.set)()
            except Exception as error:  # Whatever is in the folder, what is in service must stay up.
                pause = max(seconds, _SECONDS_AFTER_FAILURE)
                logger.warning("Cannot take up the run's changes: %s", error)

    def end() -> None:
        stop.set()
        if thread is not threading.current_thread():
            thread.join()  # TensorFlow may crash if the interpreter ends in the middle of a load.

    thread = threading.Thread(target=repeat, name="tfrec-refresh", daemon=True)
    thread.start()
    return weakref.finalize(refresh.__self__, end)  # type: ignore[attr-defined]
