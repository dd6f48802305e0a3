"""Which files a `path` setting means."""

import glob
import re
from pathlib import Path

from tfrec.config import Config
from tfrec.config.files import nearest
from tfrec.config.tables import Table, as_list
from tfrec.data.tables.formats import format_of
from tfrec.errors import UserError


def input_files(config: Config) -> list[Path]:
    """Every file that `read_tables` would read."""
    return [file for table in (config.events, config.items, config.users) for _, file in keyed_files(table)]


def keyed_files(table: Table) -> list[tuple[str | None, Path]]:
    """The table's files in reading order, each with its key if `path` is a mapping."""
    keyed = table.path if isinstance(table.path, dict) else {None: table.path}
    files = [(key, file) for key, paths in keyed.items() for path in as_list(paths) for file in _expand(path, table)]
    return list(dict.fromkeys(files))


def _expand(path: Path, table: Table) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        # Spark and desktops leave `_SUCCESS`, `.crc` and `.DS_Store` files beside the data.
        visible = [
            file for file in path.rglob("*") if not any(part[0] in "._" for part in file.relative_to(path).parts)
        ]
        files = [file for file in visible if table.format or format_of(file)]
    else:
        # The part that exists is not a pattern, even if a folder's name has brackets.
        base = next(folder for folder in path.parents if folder.is_dir())
        files = [base / each for each in glob.glob(str(path.relative_to(base)), root_dir=base, recursive=True)]  # noqa: PTH207
    if files := [file for file in files if file.is_file()]:
        return sorted(files, key=_natural_order)
    if path.is_dir():
        raise UserError(f"The folder {path} holds no CSV, TSV, Parquet or JSON Lines file.")
    raise UserError(f"There is no file {path}.{nearest(path.name, (file.name for file in path.parent.glob('*')))}")


def _natural_order(file: Path) -> str:
    """Puts `part-2` before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))
