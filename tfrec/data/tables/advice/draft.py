"""A config in the making, and its YAML with a comment on every guess."""

import json
import re
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Guess:
    """A setting such as `("events", "item")`. One that is not `used` is written commented out."""

    keys: tuple[str, ...]
    value: Any
    reason: str = ""
    used: bool = True


@dataclass
class Draft:
    guesses: list[Guess] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, keys: tuple[str, ...], value: Any, reason: str = "", used: bool = True) -> None:
        self.guesses.append(Guess(keys, value, reason, used))

    def withdraw(self, keys: tuple[str, ...], reason: str) -> None:
        for guess in self.guesses:
            if guess.keys == keys:
                guess.used, guess.reason = False, reason

    def has(self, section: str) -> bool:
        return any(guess.used and guess.keys[0] == section for guess in self.guesses)

    def to_yaml(self) -> str:
        heading = "# Guessed by `tfrec init`. Only the columns listed here are used. After editing, run `tfrec check`."
        return "\n".join([heading, *_lines(self.guesses, depth=0)]) + "\n"


def as_yaml(value: Any) -> str:
    """A value on one line, which reads back as it is whatever the user's column names contain."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(key)}: {as_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    if (
        isinstance(value, str)
        and re.fullmatch(r"[^\W\d][\w./-]*|\.\.?/[\w./-]+", value)
        and value.lower() not in _YAML_WORDS
    ):
        return value
    return _printable(json.dumps(value, ensure_ascii=False))


_YAML_WORDS = {"null", "true", "false", "yes", "no", "on", "off"}


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _lines(guesses: list[Guess], depth: int) -> list[str]:
    by_key: dict[str, list[Guess]] = {}
    for guess in guesses:
        by_key.setdefault(guess.keys[depth], []).append(guess)
    lines = []
    for key, group in by_key.items():
        start = "  " * depth + ("" if any(guess.used for guess in group) else "# ") + as_yaml(key) + ":"
        lines += [""] if depth == 0 else []
        if len(group[0].keys) > depth + 1:
            lines += [start, *_lines(group, depth + 1)]
        else:
            line = f"{start} {as_yaml(group[0].value)}"
            lines.append(f"{line:<40}  # {_printable(group[0].reason)}" if group[0].reason else line)
    return lines
