"""Examples a second of tfrec's MMoE through Keras's `fit`, on the default recipe and the peers' work."""

import argparse
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from fit_speed import fit_speed
from work import BATCH_SIZE, EMBEDDING_SIZE, NUMBERS, TASKS, MmoeWork

import tfrec
from tfrec.config.stages import Ranker
from tfrec.features.fields import FIRST_CODE, MAX_MIN_COUNT, Field
from tfrec.features.schema import Schema, TaskSchema

STEPS_PER_EPOCH = 20


def schema_of(work: MmoeWork) -> Schema:
    """Every value gets a row, as in the peers' tables."""
    ids = [
        Field(name=name, column=name, type="category", at_least=[size] * MAX_MIN_COUNT)
        for name, size in work.tables().items()
    ]
    numbers = [Field(name=f"number_{at}", column=f"number_{at}", type="number") for at in range(NUMBERS)]
    tasks = [TaskSchema(name=name, prior=prior) for name, prior in zip(TASKS, work.labels.mean(axis=0), strict=True)]
    return Schema(fields={"user": [], "item": [], "scene": ids + numbers, "candidate": []}, tasks=tasks, labelled=True)


def inputs_of(work: MmoeWork) -> dict[str, np.ndarray]:
    none = work.numbers[:, :0]
    inputs = {"scene_codes": work.ids + FIRST_CODE, "scene_numbers": work.numbers}
    inputs |= dict.fromkeys(("user_numbers", "request_signals"), none)
    return inputs | dict.fromkeys(("item_numbers", "candidate_numbers", "pair_signals"), none[:, None])


def ready_batches(work: MmoeWork) -> tf.data.Dataset:
    def batched(values: np.ndarray) -> np.ndarray:
        whole = len(values) // BATCH_SIZE
        return values[: whole * BATCH_SIZE].reshape(whole, BATCH_SIZE, *values.shape[1:])

    batches = tf.nest.map_structure(batched, (inputs_of(work), work.labels[:, None]))
    return tf.data.Dataset.from_tensor_slices(batches).repeat().prefetch(2)


def model_of(work: MmoeWork, experts: list[int], **settings: object) -> tfrec.MMoE:
    model = tfrec.MMoE(schema_of(work), Ranker(embedding_dim=EMBEDDING_SIZE, expert=experts, **settings))
    model.adapt(inputs_of(work))
    model.compile(steps_per_execution=STEPS_PER_EPOCH)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--experts", type=int, nargs="+", default=[128, 64])
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    work = MmoeWork.load(arguments.work)
    model = model_of(work, arguments.experts)
    print(json.dumps(fit_speed(model, ready_batches(work), BATCH_SIZE, STEPS_PER_EPOCH, arguments.seconds)))
