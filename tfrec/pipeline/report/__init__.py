"""A run's metrics as one self-contained HTML page. No TensorFlow."""

from tfrec.pipeline.report.page import render_report

__all__ = ["render_report"]
