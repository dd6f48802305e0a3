"""Training batches as an endless sequence that follows from a seed, and can be entered at any step."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrec.config.stages import Training
from tfrec.layers.base import without_autograph
from tfrec.layers.randomness import seeded
from tfrec.pipeline.examples import specs

# Rows are shuffled within shards of this many, so that a step reads from a part of the files that fits in memory.
_SHARD_ROWS = 2_000_000
# A small log gets smaller batches, so that an epoch is still this many updates.
_FEWEST_STEPS_PER_EPOCH, _SMALLEST_BATCH = 32, 64


class Reader(NamedTuple):
    """One of `workers` processes, each with shards of its own. A step's rows are divided among `replicas`."""

    worker: int = 0
    workers: int = 1
    replicas: int = 1


ALONE = Reader()


@dataclass(frozen=True)
class Shuffle:
    """Deals the places 0 to `count` into batches of about `size`.

    `arrange` may thin a shard's shuffled places to about the `share`, or reorder them.
    """

    count: int
    size: int
    seed: int
    arrange: Callable[[np.ndarray, np.random.Generator], np.ndarray] = lambda places, _: places
    share: float = 1.0

    def _plan(self, reader: Reader) -> tuple[int, int]:
        """The number of shards, and of batches from each."""
        shards = reader.workers * math.ceil(self.count / (reader.workers * _SHARD_ROWS))
        return shards, math.ceil(self.share * self.count * reader.replicas / (shards * self.size))

    @property
    def steps_per_epoch(self) -> int:
        return math.prod(self._plan(ALONE))

    def __call__(self, start: int, reader: Reader) -> Iterator[tuple[np.ndarray, np.random.Generator]]:
        """The reader's batches from its `start`-th on, each with a generator for its own draws."""
        shards, batches = self._plan(reader)
        own = np.arange(reader.worker, shards, reader.workers)
        for turn in itertools.count(start // batches):
            epoch, at = divmod(turn, len(own))
            shard = np.random.default_rng([self.seed, epoch]).permutation(own)[at]
            first, end = (self.count * edge // shards for edge in (shard, shard + 1))
            rng = np.random.default_rng([self.seed, epoch, shard + 1])
            dealt = np.array_split(self.arrange(first + rng.permutation(end - first), rng), batches)
            for index in rng.permutation(batches)[max(start - turn * batches, 0) :]:
                yield dealt[index], np.random.default_rng([self.seed, epoch, shard + 1, index + 1])


def batch_size(settings: Training, rows: float) -> int:
    return min(settings.batch_size, max(_SMALLEST_BATCH, int(rows) // _FEWEST_STEPS_PER_EPOCH))


@dataclass(frozen=True)
class Batches:
    """`gather` makes NumPy arrays of a batch's places, and `to_inputs` turns those into (inputs, targets, weights)."""

    shuffle: Shuffle
    gather: Callable[[np.ndarray, np.random.Generator], tuple]
    to_inputs: Callable[..., tuple]

    @classmethod
    def ready_made(cls, batches: Sequence[tuple], seed: int, to_inputs: Callable[..., tuple]) -> "Batches":
        return cls(Shuffle(len(batches), 1, seed), lambda places, _: tuple(batches[places[0]]), to_inputs)

    def read(self, start: int = 0, reader: Reader = ALONE) -> Iterator[tuple]:
        return itertools.starmap(self.gather, self.shuffle(start, reader))

    @cached_property
    def _specs(self) -> Any:
        return specs(next(self.read()))

    def dataset(self, start: int = 0, reader: Reader = ALONE) -> tf.data.Dataset:
        """Endless. The inputs carry a `seed` for the model's own draws."""

        def to_inputs(step: tf.Tensor, batch: tuple) -> tuple:
            seed = tf.stack([tf.constant(self.shuffle.seed, tf.int64), step * reader.workers + reader.worker])
            with seeded(seed):
                inputs, *rest = self.to_inputs(*batch)
            return inputs | {"seed": seed}, *rest

        data = tf.data.Dataset.from_generator(lambda: self.read(start, reader), output_signature=self._specs)
        return data.enumerate(start).map(without_autograph(to_inputs)).prefetch(2)

    @cached_property
    def from_start(self) -> tf.data.Dataset:
        """Kept, since making a dataset traces `to_inputs`."""
        return self.dataset()

    def epochs(self) -> tf.data.Dataset:
        """One epoch, and the next each time that it is read again."""
        steps = self.shuffle.steps_per_epoch
        starts = itertools.count(0, steps)
        return finite(lambda: itertools.islice(self.read(next(starts)), steps), steps, self._specs, self.to_inputs)

    def in_order(self) -> tf.data.Dataset:
        """Every place once, with the same draws each time."""
        parts = np.array_split(np.arange(self.shuffle.count), self.shuffle.steps_per_epoch)

        def read() -> Iterator[tuple]:
            return map(self.gather, parts, itertools.repeat(np.random.default_rng(self.shuffle.seed)))

        return finite(read, len(parts), self._specs, self.to_inputs)


def finite(read: Callable[[], Iterator[tuple]], steps: int, spec: Any, to_inputs: Callable) -> tf.data.Dataset:
    data = tf.data.Dataset.from_generator(read, output_signature=spec).map(without_autograph(to_inputs))
    return data.apply(tf.data.experimental.assert_cardinality(steps)).prefetch(2)
