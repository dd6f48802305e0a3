"""Files to checked tables to point-in-time examples, and the simulated shop. No TensorFlow."""
