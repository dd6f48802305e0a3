"""Ready batches in TFRecord files, for workers that cannot run the Python that makes them."""

import math
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfrec.pipeline.batches import Batches, Reader

# Later epochs repeat the files. A small log gets several epochs' worth, so that its negatives vary.
_ENOUGH_STEPS = 1000


def write_shards(batches: Batches, folder: Path, workers: int, steps: int) -> tuple[list[str], Any]:
    """One file for each worker, of its own shards. Returns them, and what a batch looks like."""

    def serialised(*batch: Any) -> tf.Tensor:
        return tf.io.serialize_tensor([tf.io.serialize_tensor(values) for values in tf.nest.flatten(batch)])

    count = math.ceil(min(steps, max(batches.shuffle.steps_per_epoch, _ENOUGH_STEPS)) / workers)
    folder.mkdir(parents=True, exist_ok=True)
    files = [str(folder.resolve() / f"batches-{worker}.tfrecord") for worker in range(workers)]
    for worker, file in enumerate(files):
        data = batches.dataset(0, Reader(worker, workers)).take(count)
        with tf.io.TFRecordWriter(file) as writer:
            for record in data.map(serialised).as_numpy_iterator():
                writer.write(record)
    return files, data.element_spec


def read_shards(files: list[str], spec: Any, worker: tf.Tensor) -> tf.data.Dataset:
    """Endless. A worker starts with its own file and goes on to the others', so a lost worker's rows are not lost."""

    def parsed(record: tf.Tensor) -> Any:
        flat = tf.nest.flatten(spec)
        parts = zip(tf.unstack(tf.io.parse_tensor(record, tf.string), len(flat)), flat, strict=True)
        tensors = [tf.ensure_shape(tf.io.parse_tensor(part, each.dtype), each.shape) for part, each in parts]
        return tf.nest.pack_sequence_as(spec, tensors)

    return tf.data.TFRecordDataset(tf.roll(files, -worker, 0)).repeat().map(parsed).prefetch(2)
