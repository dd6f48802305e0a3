"""Keeps TensorFlow's start-up messages off the terminal. Set `TF_CPP_MIN_LOG_LEVEL=0` to see them."""

import logging
import os


def import_tensorflow() -> None:
    import tensorflow  # noqa: F401

    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).setLevel(logging.ERROR)
