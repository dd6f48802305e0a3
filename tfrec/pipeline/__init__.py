"""Prepare, train, evaluate and export a run."""
