"""One seed, one result."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf


@contextmanager
def repeatable() -> Iterator[None]:
    """Turns off Grappler. It regroups sums in a varying order, and training magnifies the last bits.

    It also takes about a second for each of these graphs, and makes their steps no faster.
    """
    before = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer")
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": bool(before)})
