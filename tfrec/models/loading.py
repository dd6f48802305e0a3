"""Opens a model that Keras saved."""

from pathlib import Path
from typing import Any

import tf_keras as keras

# Importing a class is what registers it.
from tfrec.models import mgdspr, mmoe, shared_bottom, three_tower  # noqa: F401
from tfrec.models.base import Model


def load_model(file: Path | str, **options: Any) -> Model:
    """Keras 2's `load_model`, for a `.keras` file. Give your own layers as `custom_objects`, or register them."""
    return keras.saving.load_model(file, **options)
