"""A search space over one section of a config."""

import json
from collections.abc import Mapping
from typing import Any

import keras_tuner

from tfrec.config import Config, parse_config
from tfrec.config.files import nearest
from tfrec.errors import UserError

# A tuple is a range and a list has the choices. None leaves the setting as the config has it.
Options = tuple[float, float] | list[Any] | None
_LOG_SCALE_FROM_RATIO = 10


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _from_range(hp: keras_tuner.HyperParameters, name: str, ends: tuple[float, float], own: float) -> float:
    low, high = min(*ends, own), max(*ends, own)
    sampling = "log" if low > 0 and high >= _LOG_SCALE_FROM_RATIO * low else "linear"
    declare = hp.Int if isinstance(own, int) else hp.Float
    return declare(name, low, high, sampling=sampling, default=own)


def _from_choices(hp: keras_tuner.HyperParameters, name: str, choices: list[Any], own: Any) -> Any:
    choices = [own, *choices]
    if all(isinstance(each, str) for each in choices):
        return hp.Choice(name, sorted(set(choices)), default=own)
    if all(map(_is_number, choices)):
        return hp.Choice(name, sorted(set(map(type(own), choices))), default=own)
    # keras-tuner takes no lists and no None, and turns booleans into numbers.
    return json.loads(hp.Choice(name, sorted(set(map(json.dumps, choices))), default=json.dumps(own)))


class Space:
    """Each setting's options always include the config's own value, which is the hyperparameter's default.

    `settings` are the section's own. One inside another, such as `weights.like`, is named with a dot.
    """

    def __init__(self, config: Config, section: str, settings: dict[str, Any], options: Mapping[str, Options]) -> None:
        self._config, self._section, self._settings = config, section, settings
        self.own = {name: value for name, value in settings.items() if not isinstance(value, dict)}
        for outer in settings.keys() - self.own.keys():
            self.own |= {f"{outer}.{name}": value for name, value in settings[outer].items()}
        self.options = {name: each for name, each in options.items() if each is not None}
        if unknown := [name for name in options if name not in self.own]:
            raise UserError(f"`{section}` has no setting {unknown[0]!r}.{nearest(unknown[0], self.own)}")
        if not self.options:
            raise UserError(f"The search space of `{section}` is empty.")
        for name, each in self.options.items():
            self._check(name, each)

    def _check(self, name: str, options: Any) -> None:
        is_range = isinstance(options, tuple) and len(options) == 2 and all(map(_is_number, (*options, self.own[name])))
        if not (is_range or (isinstance(options, list) and options)):
            raise UserError(f"{name} takes a list of choices, or (low, high) if it is a number, not {options!r}.")
        for value in options:
            self.config_with({name: value})

    def changes(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """The settings in which this trial differs from the config."""
        chosen = {
            name: _from_range(hp, name, each, self.own[name])
            if isinstance(each, tuple)
            else _from_choices(hp, name, each, self.own[name])
            for name, each in self.options.items()
        }
        return {name: value for name, value in chosen.items() if value != self.own[name]}

    def config_with(self, changes: Mapping[str, Any]) -> Config:
        if not changes:
            return self._config
        settings = dict(self._settings)
        for name, value in changes.items():
            outer, _, inner = name.partition(".")
            settings[outer] = settings[outer] | {inner: value} if inner else value
        return parse_config(self._config.model_dump() | {self._section: settings})
