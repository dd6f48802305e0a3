"""Keeps the wanted versions of one model loaded, and swaps them without dropping a request."""

import ctypes
import gc
import logging
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from grpc import StatusCode
from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus

from tfrec.errors import UserError
from tfrec.export.session import LoadedModel, brief
from tfrec.export.versions import version_dirs
from tfrec.export.warmup import read_warmup
from tfrec.online.status import ServingError

logger = logging.getLogger(__name__)

_Listing = frozenset[tuple[Path, int, int]]


class VersionManager:
    """Serves the `pinned` versions, or else the `newest` that load. One thread refreshes; any may borrow.

    `warm` names the signatures to warm up, if not all.
    """

    def __init__(
        self, base: Path, name: str, pinned: Sequence[int] = (), newest: int = 1, warm: Sequence[str] = ()
    ) -> None:
        self._warm = warm
        self.base = base
        self.name = name
        self.pinned = set(pinned)
        self.newest = newest
        self._changed = threading.Condition()
        self._models: dict[int, LoadedModel] = {}
        self._borrowed: Counter[int] = Counter()
        self._statuses: dict[int, ModelVersionStatus] = {}
        self._failed: dict[int, _Listing] = {}

    def start(self) -> None:
        """Loads for the first time, and raises UserError if there is nothing to serve."""
        if absent := self.pinned - version_dirs(self.base).keys():
            raise UserError(f"{self.base} has no version {', '.join(map(str, sorted(absent)))}.")
        self.refresh()
        if not self._models or self.pinned - self._models.keys():
            errors = [status.status.error_message for status in self.statuses() if status.status.error_message]
            raise UserError(errors[0] if errors else f"{self.base} holds no numbered model version.")

    def refresh(self) -> None:
        """Loads what is wanted, then unloads the rest. The last working version is never unloaded."""
        wanted: list[int] = []
        for number, folder in reversed(version_dirs(self.base).items()):
            is_candidate = number in self.pinned if self.pinned else len(wanted) < self.newest
            if is_candidate and (number in self._models or self._load(number, folder)):
                wanted.append(number)
        if wanted:
            for number in self._models.keys() - wanted:
                self._unload(number)

    def close(self) -> None:
        for number in list(self._models):
            self._unload(number)

    @contextmanager
    def borrow(self, name: str, version: int | None) -> Iterator[tuple[int, LoadedModel]]:
        """A version, or the highest, which stays loaded until the block ends."""
        with self._changed:
            number = max(self._models, default=-1) if version is None else version
            if name != self.name or number not in self._models:
                request = f"Latest({name})" if version is None else f"Specific({name}, {version})"
                raise ServingError(StatusCode.NOT_FOUND, f"Servable not found for request: {request}")
            model = self._models[number]
            self._borrowed[number] += 1
        try:
            yield number, model
        finally:
            with self._changed:
                self._borrowed[number] -= 1
                self._changed.notify_all()

    def statuses(self) -> list[ModelVersionStatus]:
        """Every version seen, highest first."""
        with self._changed:
            return [self._statuses[number] for number in sorted(self._statuses, reverse=True)]

    def _load(self, number: int, folder: Path) -> bool:
        files = _listing(folder)
        if self._failed.get(number) == files:  # Tried again only once its files change, as when a copy ends.
            return False
        self._set_state(number, ModelVersionStatus.LOADING)
        model = None
        try:
            model = LoadedModel(folder)
            for record in read_warmup(folder):
                if not self._warm or record.signature in self._warm:
                    model.run(record.signature, record.inputs)
            if _listing(folder) != files:
                raise UserError(f"{folder} changed while it was loading.")
        except Exception as error:  # Whatever is in a folder, the versions in service must stay up.
            if model:
                model.close()
            reason = str(error) if isinstance(error, UserError) else f"{folder} fails: {brief(error)}"
            self._failed[number] = files
            self._set_state(number, ModelVersionStatus.END, reason)
            logger.warning("Version %d was not loaded. %s", number, reason)
            return False
        with self._changed:
            self._models[number] = model
            self._set_state(number, ModelVersionStatus.AVAILABLE)
        logger.info("Version %d is available.", number)
        for problem in model.stock_server_problems:
            logger.warning("Version %d would not run on stock TensorFlow Serving. %s", number, problem)
        return True

    def _unload(self, number: int) -> None:
        with self._changed:
            model = self._models.pop(number)
            self._set_state(number, ModelVersionStatus.UNLOADING)
            self._changed.wait_for(lambda: not self._borrowed[number])
        model.close()
        del model
        _return_memory()
        self._set_state(number, ModelVersionStatus.END)
        logger.info("Version %d is unloaded.", number)

    def _set_state(self, number: int, state: int, error: str = "") -> None:
        status = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
        with self._changed:
            self._statuses[number] = ModelVersionStatus(version=number, state=state, status=status)


def _listing(folder: Path) -> _Listing:
    files = set()
    for path in folder.rglob("*"):
        with suppress(OSError):
            details = path.stat()
            files.add((path, details.st_size, details.st_mtime_ns))
    return frozenset(files)


def _return_memory() -> None:
    gc.collect()  # A graph is full of reference cycles.
    with suppress(AttributeError):  # Only glibc has this, and only glibc needs it.
        ctypes.CDLL(None).malloc_trim(0)
