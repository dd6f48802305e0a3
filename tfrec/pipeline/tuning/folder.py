"""A search on disk: keras-tuner's own files, and a record of what is being searched."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfrec.data.run_folder import write_atomically
from tfrec.errors import UserError

_FORMAT = {"tfrec_search": 1}
_UPSTREAM = "upstream"


def worker_id() -> str | None:
    """None in the process that holds the oracle: a chief, or a tuner on its own."""
    if "KERASTUNER_ORACLE_IP" not in os.environ:
        return None
    for name in ("KERASTUNER_ORACLE_PORT", "KERASTUNER_TUNER_ID"):
        if name not in os.environ:
            raise UserError(f"KERASTUNER_ORACLE_IP is set, so a parallel search needs {name} too.")
    return None if "chief" in os.environ["KERASTUNER_TUNER_ID"] else os.environ["KERASTUNER_TUNER_ID"]


@contextmanager
def locked(folder: Path, busy: str | None = None) -> Iterator[None]:
    """Waits for the folder, or with a `busy` message refuses to."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise UserError(busy) from None
        yield
    finally:
        os.close(handle)


def _remove(folder: Path, pattern: str) -> None:
    for each in folder.glob(pattern):
        shutil.rmtree(each)


class SearchFolder:
    """Takes a folder that is new or empty, or an earlier search."""

    def __init__(self, path: Path) -> None:
        self.path, self._record = path, path / "search.json"
        self.oracle_file, self.upstream, self.best_config = path / "oracle.json", path / _UPSTREAM, path / "best.yaml"
        if path.is_file():
            raise UserError(f"{path} is a file. A search needs a new or empty folder.")
        with locked(path):
            if not any(path.glob("*")):
                write_atomically(self._record, json.dumps(_FORMAT))
        if not _FORMAT.items() <= self._facts().items():
            raise UserError(f"{path} is not a search, and is left as it is. Use a new or empty folder.")

    def _facts(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._record.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def check(self, facts: dict[str, Any]) -> None:
        """Scores that were reached under other facts cannot be compared with new ones."""
        if not self.oracle_file.exists():
            return
        stored = self._facts()
        for name, value in json.loads(json.dumps(facts)).items():
            if stored.get(name) != value:
                raise UserError(
                    f"{self.path} holds a search whose {name} was different, so its trials cannot be compared with "
                    "new ones. Use another folder, or delete this one."
                )

    def begin(self, facts: dict[str, Any]) -> None:
        """Records what is searched. A new search must not come upon a forgotten one's checkpoints."""
        self.check(facts)
        if not self.oracle_file.exists():
            _remove(self.path, "trial_*")
            _remove(self.path, _UPSTREAM)
            self.best_config.unlink(missing_ok=True)
        write_atomically(self._record, json.dumps(_FORMAT | facts, indent=1))

    def weights(self, trial_id: str) -> Path:
        return self.path / f"trial_{trial_id}" / "weights"

    def _own(self, purpose: str) -> tuple[Path, str]:
        worker = worker_id()
        busy = f"Another {f'worker named {worker}' if worker else 'search'} is using {self.path}."
        return self.path / "processes" / (f"worker-{worker}" if worker else "oracle") / purpose, busy

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Admits one holder of the oracle, and one worker of each name."""
        with locked(*self._own("lock")):
            yield

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder for this process. What a killed one left there goes."""
        folder, busy = self._own("scratch")
        with locked(folder, busy):
            _remove(folder, "*")
            try:
                yield folder
            finally:
                _remove(folder, "*")

    def forget(self) -> None:
        """The next search starts afresh."""
        with self.searching():
            self.oracle_file.unlink(missing_ok=True)
