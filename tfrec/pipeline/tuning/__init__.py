"""Searches with keras-tuner. `folder` and `stages` need no TensorFlow, so that mistakes are reported at once."""
