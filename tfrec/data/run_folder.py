"""A run on disk.

`manifest.json` names the folders that hold the prepared log and the models. New ones are written beside the old and
take over when the manifest is replaced, so a kill or a full disk leaves the last good run whole.
"""

import fcntl
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tfrec.config import Config, dump_config, load_config
from tfrec.errors import UserError

FORMAT = 1
_PARTS = ("prepared", "models")
# Settings that may change in a run's config.yaml without redoing that part.
_FREE_AFTER_TRAINING: dict[str, Any] = {
    **dict.fromkeys(("name", "evaluation", "fusion", "store", "distribute"), True),
    "export": {"path", "users", "keep_versions"},
    "users": {"deleted"},
    "features": {"cross_cap"},
    "relevance": {"filter", "synonyms", "key_terms", "ignored_terms", "blocked_items", "blocked_for", "exclude_seen"},
    "retrieval": {"index", "index_recall", "candidates"},
    "preranker": {"keep"},
}
_FREE = {
    "models": _FREE_AFTER_TRAINING | {"items": {"path"}},
    "prepared": _FREE_AFTER_TRAINING | dict.fromkeys(("stages", "sampling", "retrieval", "preranker", "ranker"), True),
}
_MADE_BY = {"prepared": "tfrec prepare CONFIG --out", "models": "tfrec train"}
# In a part's folder: the run's next config.yaml, until the commit that brings it is complete.
_NEXT_CONFIG = "next-config.yaml"


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def write_atomically(path: Path, text: str) -> None:
    draft = _draft_of(path)
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _not_a_run(path: Path) -> UserError:
    return UserError(f"{path} is not a run. `tfrec run CONFIG --out FOLDER` makes one, in a new or empty folder.")


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._manifest = json.loads((path / "manifest.json").read_bytes())
        except (OSError, ValueError):
            self._manifest = None
        if not (isinstance(self._manifest, dict) and "tfrec_format" in self._manifest):
            raise _not_a_run(path)
        if self._manifest["tfrec_format"] > FORMAT:
            raise UserError(f"{path} was written by a newer tfrec. Upgrade to open it.")
        self._complete_commit()

    @classmethod
    @contextmanager
    def open(cls, path: Path, *, write: bool = False, create: bool = False) -> Iterator["Run"]:
        """Any number of readers, or one writer. `create` accepts a folder that is new or empty."""
        if create and not path.exists():
            path.mkdir(parents=True, exist_ok=True)
        if not path.is_dir():
            raise _not_a_run(path)
        folder = os.open(path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(folder, (fcntl.LOCK_EX if write or create else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"Another tfrec command is using {path}. Try again when it has finished.") from None
            manifest = path / "manifest.json"
            if create and set(path.iterdir()) <= {_draft_of(manifest)}:
                write_atomically(manifest, json.dumps({"tfrec_format": FORMAT}))
            run = cls(path)
            try:
                yield run
            finally:
                if write or create:
                    # Read again, because a commit may have been interrupted on either side of its switch.
                    cls(path)._remove_unused()
        finally:
            os.close(folder)

    def config(self) -> Config:
        if not self._manifest.get("prepared"):
            raise UserError(f"The run {self.path} is empty: the command that began it did not finish.")
        return load_config(self.path / "config.yaml")

    def part(self, name: str, config: Config) -> Path:
        """The folder of the prepared log or the models, if this config still describes it."""
        if not self._manifest.get(name):
            raise UserError(f"The run {self.path} has no {name} yet. Use `{_MADE_BY[name]} {self.path}`.")
        folder = self.path / self._manifest[name]
        then, now = (each.model_dump(exclude=_FREE[name]) for each in (load_config(folder / "config.yaml"), config))
        if changed := [section for section in now if now[section] != then[section]]:
            raise UserError(
                f"`{changed[0]}` has changed in {self.path / 'config.yaml'}. Use `{_MADE_BY[name]} {self.path}`."
            )
        return folder

    def new_part(self, name: str, config: Config) -> Path:
        folder = self.path / f"{name}-{uuid.uuid4().hex[:8]}"
        folder.mkdir()
        (folder / "config.yaml").write_text(dump_config(config), encoding="utf-8")
        return folder

    def commit(self, config: Config, prepared: Path, models: Path | None) -> None:
        """Makes these the run's parts. Figures about earlier models go."""
        new = prepared if models is None or models.name == self._manifest.get("models") else models
        (new / _NEXT_CONFIG).write_text(dump_config(config), encoding="utf-8")
        os.sync()
        manifest = {"tfrec_format": FORMAT, "prepared": prepared.name, "models": models and models.name}
        write_atomically(self.path / "manifest.json", json.dumps(manifest, indent=1))
        self._manifest = manifest
        self._complete_commit()

    def _complete_commit(self) -> None:
        """What follows the manifest's switch. It needs no disk space, and after a kill the next to look does it."""
        for name in filter(self._manifest.get, _PARTS):
            if (config := self.path / self._manifest[name] / _NEXT_CONFIG).exists():
                same_models = name == "prepared" and self._manifest["models"]
                for outdated in () if same_models else ("metrics.json", "report.html"):
                    (self.path / outdated).unlink(missing_ok=True)
                with suppress(FileNotFoundError):
                    config.replace(self.path / "config.yaml")

    def _remove_unused(self) -> None:
        for name in _PARTS:
            for folder in self.path.glob(f"{name}-{'[0-9a-f]' * 8}"):
                if folder.name != self._manifest.get(name):
                    shutil.rmtree(folder)

    def serving_base(self, config: Config) -> Path:
        return config.export.path or self.path / "serving" / config.name
