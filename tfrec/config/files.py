"""The config as a YAML file."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args
from zoneinfo import available_timezones

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tfrec.config.root import Config
from tfrec.errors import UserError

_PATH_KEYS = {"path", "deleted", "impressions"}


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the settings to type: YAML would turn `007` into 7 and a column `no` into False."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
        return node


def load_config(path: Path | str) -> Config:
    """Reads a config, and makes its paths absolute."""
    path = Path(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the config {path}: {error.strerror}.") from None
    try:
        given = yaml.load(content, _TextLoader)
    except yaml.reader.ReaderError as error:
        raise UserError(f"The config {path} is not UTF-8 text (see byte {error.position}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise UserError(f"Cannot read the config {path}, {_explain_syntax(error, content)}") from None
    if not isinstance(given, dict):
        raise UserError(f"{path} is not a config: it needs at least an `events:` section. `tfrec init` writes one.")
    return parse_config(given, path)


def parse_config(given: Mapping[str, Any], path: Path = Path("config")) -> Config:
    """Paths count from the folder of `path`, which errors name."""
    try:
        # A section whose keys are all commented out is null in YAML.
        config = Config.model_validate({key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        problems = dict(map(_explain, reversed(error.errors())))
        raise UserError(f"{path}: " + "; ".join(where + what for where, what in reversed(problems.items()))) from None
    zone = config.features.time_zone
    if zone != "UTC" and zone not in (zones := available_timezones()):
        raise UserError(f"{path}: features.time_zone: {zone!r} is not a zone like Asia/Shanghai.{nearest(zone, zones)}")
    for key, section in dict(config).items():
        for name in _PATH_KEYS & set(getattr(section, "model_fields_set", ())):
            try:
                setattr(section, name, _absolute(getattr(section, name), path.parent))
            except (ValueError, RuntimeError) as error:
                raise UserError(f"{path}: {key}.{name} is not a usable path: {error}") from None
    return config


def dump_config(config: Config) -> str:
    """Every setting, defaults included."""
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about `name`, or nothing if no known name is close."""
    by_lower_case = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def _absolute(paths: Any, folder: Path) -> Any:
    if isinstance(paths, dict):
        return {key: _absolute(each, folder) for key, each in paths.items()}
    if isinstance(paths, list):
        return [_absolute(each, folder) for each in paths]
    return paths and (folder / paths.expanduser()).resolve()


def _explain_syntax(error: yaml.MarkedYAMLError, content: bytes) -> str:
    mark = error.problem_mark
    assert mark
    # These look like spaces, so the quoted line would not show them.
    unseen = [name for name, code in {"tab": "\t", "no-break space": "\u00a0"}.items() if code.encode() in content]
    advice = f"\nThe file has a {unseen[0]}. YAML needs plain spaces." if unseen else ""
    return f"line {mark.line + 1}: {error.problem}.\n{mark.get_snippet() or ''}{advice}"


def _explain(error: ErrorDetails) -> tuple[str, str]:
    """The setting, and what is wrong with it."""
    keys = [str(key) for key in error["loc"]]
    # Pydantic also lists which member of a union it tried, as in `title.list[str]`.
    where = ".".join(key for key in keys if key != "str" and "[" not in key) + ": " if keys else ""
    if error["type"] == "extra_forbidden":
        known = _keys_beside(keys)
        return where, "unknown key." + (nearest(keys[-1], known) or f" The keys here are {', '.join(known)}")
    if error["type"] == "value_error":
        return where, error["msg"].removeprefix("Value error, ")
    if error["type"] == "missing":
        return where, "this key is required"
    expected = "Input should be a section of keys" if error["type"] == "model_type" else error["msg"]
    return where, f"{expected}, not {error['input']!r}"


def _keys_beside(keys: list[str]) -> list[str]:
    section: type[BaseModel] = Config
    named_by_user = False
    for key in keys[:-1]:
        if named_by_user:
            named_by_user = False
            continue
        annotation = section.model_fields[key].annotation
        section = next(_sections_in(annotation))
        named_by_user = getattr(annotation, "__origin__", None) is dict
    return list(section.model_fields)


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    for each in get_args(annotation) or [annotation]:
        if isinstance(each, type) and issubclass(each, BaseModel):
            yield each
