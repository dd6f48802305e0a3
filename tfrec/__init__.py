"""From a shop's or a feed's own log to a served search-and-recommendation funnel."""

import os

# TensorFlow reads these once, at import: TFRS needs Keras 2, and the start-up log is noise.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

__version__ = "0.1.0"
