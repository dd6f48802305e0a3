import shutil
import warnings

import pytest


def program(name):
    """Its path. Without it the test is skipped, with a warning that even a quiet run prints."""
    if path := shutil.which(name):
        return path
    warnings.warn(f"{name} is not installed, so the tests that need it are skipped.", stacklevel=1)
    pytest.skip(f"{name} is not installed")
