"""The users who asked to be forgotten. A run lists them, so that no later export, store or training knows them."""

import os
from collections.abc import Iterable
from pathlib import Path

from tfrec.config import Config
from tfrec.errors import UserError


def deletion_lists(run: Path, config: Config) -> list[Path]:
    return [run / "deleted-users.txt", *filter(None, [config.users.deleted])]


def deleted_users(run: Path, config: Config) -> set[str]:
    users: set[str] = set()
    for file in filter(Path.exists, deletion_lists(run, config)):
        try:
            users.update(line.strip() for line in file.read_text(encoding="utf-8-sig").split("\n"))
        except UnicodeDecodeError:
            raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8, with one user ID on each line.") from None
    return users - {""}


def note_deleted(run: Path, config: Config, users: Iterable[str]) -> None:
    """Appends, so that any number of processes may call this at once."""
    if lines := "".join(f"\n{user}" for user in sorted(users)):
        for path in deletion_lists(run, config):
            with path.open("a", encoding="utf-8") as file:
                file.write(lines)
                file.flush()
                os.fsync(file.fileno())
