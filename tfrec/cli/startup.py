"""Imports TensorFlow for a command, which has the process to itself."""

import gc

from tfrec.quiet import import_tensorflow

_OBJECTS_PER_COLLECTION = 50_000


def start_tensorflow() -> None:
    """Python would spend seconds of a run searching TensorFlow's modules and graphs for garbage."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    import_tensorflow()
    gc.freeze()
