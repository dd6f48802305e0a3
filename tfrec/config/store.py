"""Where live state is kept."""

from pathlib import Path

from pydantic import Field, PositiveFloat, field_validator, model_validator

from tfrec.config.base import Settings


class Store(Settings):
    """With a `url`, Redis or Valkey. Otherwise the embedded store, at `path` or in the run's folder.

    `repeat_hours` is how long before the end of a run's log an event is still recognised when it is sent again.
    `impressions` is a folder for a log of what was recommended and recorded.
    """

    url: str | None = None
    path: Path | None = None
    timeout_seconds: PositiveFloat = 0.25
    repeat_hours: float = Field(168, ge=0)
    impressions: Path | None = None

    @field_validator("url")
    @classmethod
    def _check_scheme(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("it must start with redis://, rediss:// or unix://")
        return url

    @model_validator(mode="after")
    def _check_one_place(self) -> "Store":
        if self.url and self.path:
            raise ValueError("give `url` for Redis or `path` for the embedded store, not both")
        return self
