"""Where a fit runs: on one device, or under a `tf.distribute` strategy.

A strategy trains a copy of the model, whose weights come back after each round. Validation and export then run as
they do on one device.
"""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from tfrec.config.root import Distribute
from tfrec.models.base import Model
from tfrec.pipeline.batch_files import read_shards, write_shards
from tfrec.pipeline.batches import Batches, Reader

# The folder of a run that holds what an unfinished training needs.
UNFINISHED = "unfinished"
_DatasetCreator = keras.utils.experimental.DatasetCreator


class Cluster:
    """One device."""

    is_chief = True
    layout = ""
    loops_over_steps = True

    def scope(self) -> AbstractContextManager:
        return nullcontext()

    def place(self, model: Model) -> Model:
        """The model to train."""
        return model

    def fetch(self, trainee: Model, model: Model) -> None:
        """Brings the trained weights back."""

    def data(self, batches: Batches, first_step: int, steps: int) -> Any:
        return batches.dataset(first_step) if first_step else batches.from_start

    def agreed(self, score: float) -> float:
        """One figure for all workers, so that they stop together."""
        return score


class _Spread(Cluster):
    """Under a strategy."""

    strategy: tf.distribute.Strategy

    def scope(self) -> AbstractContextManager:
        return self.strategy.scope()

    def place(self, model: Model) -> Model:
        trainee = type(model).from_config(model.get_config())
        trainee.build_from_config(model.get_build_config() or {})
        shards = iter(trainee.weights)
        for values in model.get_weights():
            while True:
                shard = next(shards)
                if shard.shape == values.shape:
                    shard.assign(values)
                    break
                shard.assign(values[: shard.shape[0]])
                values = values[shard.shape[0] :]
        return trainee

    def fetch(self, trainee: Model, model: Model) -> None:
        shards = iter(trainee.get_weights())
        for weight in model.weights:
            values = next(shards)
            while values.shape != weight.shape:
                values = np.concatenate([values, next(shards)])
            weight.assign(values)


class _Synchronous(_Spread):
    """Mirrored variables. A step's batch is divided among the replicas, so the recipe is that of one device."""

    # In a loop, the exchange of sparse gradients would have to keep its first shape.
    loops_over_steps = False

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy, self.is_chief = strategy, strategy.extended.should_checkpoint
        self.layout = f"{strategy.num_replicas_in_sync} replicas"

    def data(self, batches: Batches, first_step: int, steps: int) -> Any:
        def dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
            reader = Reader(context.input_pipeline_id, context.num_input_pipelines, context.num_replicas_in_sync)
            return batches.dataset(first_step * reader.replicas // reader.workers, reader)

        return _DatasetCreator(dataset)

    def agreed(self, score: float) -> float:
        return float(self.strategy.reduce("MEAN", self.strategy.run(lambda: tf.constant(score)), axis=None))


class _ParameterServers(_Spread):
    """Tables are sharded over the servers. Workers run no Python, so they read batches from files in `scratch`."""

    def __init__(self, resolver: Any, settings: Distribute, scratch: Path) -> None:
        cluster = resolver.cluster_spec()
        self._workers, servers, self._scratch = cluster.num_tasks("worker"), cluster.num_tasks("ps"), scratch
        partitioner = tf.distribute.experimental.partitioners.MinSizePartitioner(settings.min_shard_bytes, servers)
        self.strategy = tf.distribute.ParameterServerStrategy(resolver, partitioner)
        self.layout = f"{servers} servers"

    def data(self, batches: Batches, first_step: int, steps: int) -> Any:
        files, spec = write_shards(batches, self._scratch, self._workers, steps)
        worker = tf.distribute.coordinator.experimental_get_current_worker_index
        return _DatasetCreator(lambda _: read_shards(files, spec, worker()))


def join_cluster(settings: Distribute, run: Path) -> Cluster:
    """Call this before any other TensorFlow op. In a parameter server or one of its workers, it never returns."""
    kind = settings.strategy_in(os.environ)
    if kind == "none":
        return Cluster()
    if kind == "mirrored":
        return _Synchronous(tf.distribute.MirroredStrategy())
    if kind == "multi_worker":
        return _Synchronous(tf.distribute.MultiWorkerMirroredStrategy())
    # The chief must hear of a lost worker at once, to give its steps to the others.
    os.environ.setdefault("GRPC_FAIL_FAST", "use_caller")
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type != "chief":
        tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, "grpc").join()
    return _ParameterServers(resolver, settings, run / UNFINISHED / "batches")
