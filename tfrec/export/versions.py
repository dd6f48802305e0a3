"""A model base path: numbered version folders that appear and disappear in one step. No TensorFlow."""

import errno
import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfrec.errors import UserError

# Servers skip every name that is not a number.
_ASIDE = ".aside"
_LOCK = ".lock"
_LAST_NUMBER = ".last_number"
_ORIGINAL = Path("assets.extra", "copy_of_version")


def version_dirs(base: Path) -> dict[int, Path]:
    """Number -> folder, oldest first. As in TensorFlow Serving, `007` is version 7."""
    children = base.iterdir() if base.is_dir() else ()
    numbered = {int(child.name): child for child in children if re.fullmatch("[0-9]+", child.name)}
    return {number: numbered[number] for number in sorted(numbered) if number < 2**63}


def versions(base: Path) -> list[int]:
    return list(version_dirs(base))


def latest(base: Path) -> Path:
    found = version_dirs(base)
    if not found:
        raise UserError(f"{base} holds no numbered model version.")
    return found[max(found)]


def find_base(path: Path, name: str | None = None) -> Path:
    """The base path that `path` means: a run's `serving/<name>`, or `path` itself."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. Give a run, or a local folder of numbered model versions.")
    if (path / "saved_model.pb").exists():
        raise UserError(f"{path} is a single version. Give the folder that holds the numbered versions.")
    if (path / "manifest.json").exists():
        exported = {base.name: base for base in sorted(path.glob("serving/*")) if versions(base)}
        if not exported:
            raise UserError(f"The run {path} has no export yet. Make one with `tfrec export {path}`.")
        if name in exported:
            return exported[name]
        if len(exported) > 1:
            raise UserError(f"{path} holds several models. Give one of: {', '.join(map(str, exported.values()))}.")
        [path] = exported.values()
    latest(path)
    return path


def add_version(base: Path, fill: Callable[[Path], None], keep: int | None = None) -> Path:
    """Has `fill` write a folder aside, renames it to the next number, then keeps the `keep` newest versions."""
    if keep is not None and keep < 1:
        raise UserError(f"At least one version must be kept, not {keep}.")
    try:
        with _exclusive(base) as aside:
            draft = aside / "draft"
            draft.mkdir()
            fill(draft)
            _flush(*draft.rglob("*"), draft)
            published = draft.rename(base / str(_claim_number(base, aside)))
            _flush(base)
            for old in list(version_dirs(base).values())[:-keep] if keep else ():
                old.rename(aside / old.name)  # Deleting in place would show servers half a version.
            return published
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(f"The disk that holds {base} is full. Its earlier versions are untouched.") from error
        raise


def rollback(base: Path, to: int | None = None) -> Path:
    """Copies an earlier version to a new number. Without `to`, each call goes one version further back."""

    def copy(draft: Path) -> None:
        found = version_dirs(base)
        current = original(latest(base))
        earlier = [number for number, folder in found.items() if original(folder) < current]
        if to is None and not earlier:
            raise UserError(f"{base} holds no version from before version {current}.")
        number = max(earlier) if to is None else to
        if number not in found:
            raise UserError(f"{base} has no version {number}. It has: {', '.join(map(str, found))}.")
        if not (found[number] / "saved_model.pb").is_file():
            raise UserError(f"{found[number]} holds no model. Choose another version with --to.")
        shutil.copytree(found[number], draft, dirs_exist_ok=True)
        (draft / _ORIGINAL).parent.mkdir(exist_ok=True)
        (draft / _ORIGINAL).write_text(str(original(found[number])))

    return add_version(base, copy)


def original(version_dir: Path) -> int:
    """The number under which this version's model was first published."""
    marker = version_dir / _ORIGINAL
    return int(marker.read_text() if marker.exists() else version_dir.name)


@contextmanager
def _exclusive(base: Path) -> Iterator[Path]:
    """Waits for other publishers, then lends an empty scratch folder. The lock dies with its process."""
    base.mkdir(parents=True, exist_ok=True)
    aside = base / _ASIDE
    with (base / _LOCK).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(aside, ignore_errors=True)  # Left by a publisher that was killed.
        aside.mkdir()
        try:
            yield aside
        finally:
            shutil.rmtree(aside, ignore_errors=True)


def _claim_number(base: Path, aside: Path) -> int:
    """A number never used here before, even by a version since deleted: servers do not retry a failed number."""
    record = base / _LAST_NUMBER
    number = 1 + max([int(record.read_text()) if record.exists() else 0, *versions(base)])
    update = aside / _LAST_NUMBER
    update.write_text(str(number))
    _flush(update)
    update.replace(record)
    return number


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
