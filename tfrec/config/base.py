"""What all settings share."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A section of the config. Unknown keys are errors, and `2024` is a fine column name."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
