"""Where live state is kept."""

from pathlib import Path

from tfrec.config.base import Settings


class Store(Settings):
    """With a `url`, Redis or Valkey. Otherwise the embedded store, at `path` or in the run's folder."""

    url: str | None = None
    path: Path | None = None
