"""Typed settings."""

from tfrec.config.files import dump_config, load_config, parse_config
from tfrec.config.root import Config

__all__ = ["Config", "dump_config", "load_config", "parse_config"]
