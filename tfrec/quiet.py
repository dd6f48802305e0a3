"""Keeps TensorFlow's start-up messages off the terminal. Set `TF_CPP_MIN_LOG_LEVEL=0` to see them."""

import ctypes
import logging
import os
from contextlib import suppress

# absl::SetMinLogLevel, as TensorFlow 2.20 exports it.
_SET_MIN_LOG_LEVEL = "_ZN4absl12lts_2025012714SetMinLogLevelENS0_18LogSeverityAtLeastE"
_FATAL = 3


def import_tensorflow() -> None:
    """Imports TensorFlow without its notices and deprecation warnings. Errors still arrive as exceptions."""
    quiet = os.environ.get("TF_CPP_MIN_LOG_LEVEL") == str(_FATAL)
    if quiet:
        _silence_native_log()
    import tensorflow

    if quiet:
        tensorflow.get_logger().setLevel(logging.ERROR)
        logging.getLogger("absl").setLevel(logging.ERROR)


def _silence_native_log() -> None:
    """Part of the C++ runtime logs through Abseil, which ignores `TF_CPP_MIN_LOG_LEVEL`."""
    from tfrec.export.c_api import LoaderError, package_file

    with suppress(LoaderError, OSError, AttributeError):  # Another build is merely noisier.
        ctypes.CDLL(str(package_file("tensorflow", "libtensorflow_framework.*")))[_SET_MIN_LOG_LEVEL](_FATAL)
