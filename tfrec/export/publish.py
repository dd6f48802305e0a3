"""Publishes a SavedModel as a model's next version: written aside, warmed up, verified, then renamed."""

import errno
import os
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from tfrec.errors import UserError
from tfrec.export.verify import verify
from tfrec.export.versions import add_version
from tfrec.export.warmup import Requests, unanswered, write_warmup


def publish(write: Callable[[Path], None], base: Path, requests: Requests, keep: int, custom_ops: bool = False) -> Path:
    """Returns the new version's folder. If anything fails, the versions in `base` stay as they were.

    Args:
        write: Saves the SavedModel into the folder it is given.
        base: The model's base path, on a local or mounted file system.
        requests: (signature, inputs) pairs, at least one for each signature. They are stored in the export.
        keep: How many of the newest versions remain.
        custom_ops: Accept an export that needs ScaNN's ops.
    """

    def fill(draft: Path) -> None:
        try:
            write(draft)
            write_warmup(draft, unanswered(draft, requests))
            report = verify(draft, custom_ops, optimize=False)
            if not report.ok:
                problems = ["The export failed verification and was not published.", *report.problems]
                raise UserError("\n- ".join(problems))
            write_warmup(draft, report.answered)
        except tf.errors.OpError as error:
            if os.strerror(errno.ENOSPC) in error.message:
                raise OSError(errno.ENOSPC, error.message) from error
            raise

    return add_version(base, fill, keep)
