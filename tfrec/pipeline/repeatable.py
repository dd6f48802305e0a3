"""One seed, one result."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import tensorflow as tf

_OPTION = "disable_meta_optimizer"
# The option belongs to the process. Of blocks that overlap, in any threads, the last to end puts back its first value.
_lock = Lock()
_found: list[bool] = []


@contextmanager
def repeatable() -> Iterator[None]:
    """Turns off Grappler. It regroups sums in a varying order, and training magnifies the last bits.

    It also takes about a second for each of these graphs, and makes their steps no faster.
    """
    with _lock:
        _found.append(bool(tf.config.optimizer.get_experimental_options().get(_OPTION)))
        tf.config.optimizer.set_experimental_options({_OPTION: True})
    try:
        yield
    finally:
        with _lock:
            tf.config.optimizer.set_experimental_options({_OPTION: _found.pop()})
