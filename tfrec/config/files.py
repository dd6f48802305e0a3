"""The config as a YAML file."""

from pathlib import Path

import yaml
from pydantic import ValidationError

from tfrec.config.root import Config
from tfrec.errors import UserError


def load_config(path: Path | str) -> Config:
    """Reads a config, and makes its paths absolute."""
    path = Path(path)
    try:
        config = Config.model_validate(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the config {path}: {error}") from None
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        raise UserError(f"{path}: " + "; ".join(problems)) from None
    for section in (config.events, config.items, config.users, config.export):
        if section.path is not None:
            section.path = (path.parent / section.path.expanduser()).resolve()
    return config


def dump_config(config: Config) -> str:
    """Every setting, defaults included."""
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
