"""Keras layers, one concept a file."""

import tensorflow as tf

if tf.keras.Model.__module__.startswith("keras."):
    raise ImportError(
        "tfrec needs Keras 2, but `tf.keras` was used before tfrec was imported and is now Keras 3. "
        "Put `import tfrec` before any use of `tf.keras`, or set TF_USE_LEGACY_KERAS=1, and restart Python."
    )
