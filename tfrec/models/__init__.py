"""The subclassed Keras models."""
