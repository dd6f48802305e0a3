"""Examples a second of DeepCTR's MMoE through Keras's `fit`."""

import argparse
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from deepctr_model import deepctr_mmoe, patch_out_penalty
from fit_speed import fit_speed
from work import BATCH_SIZE, TASKS, MmoeWork

STEPS_PER_EPOCH = 20


def ready_batches(work: MmoeWork) -> tf.data.Dataset:
    """Batched ahead of time, so that feeding costs nothing."""

    def batched(values: np.ndarray) -> np.ndarray:
        whole = len(values) // BATCH_SIZE
        return values[: whole * BATCH_SIZE].reshape(whole, BATCH_SIZE, -1)

    batches = tf.nest.map_structure(batched, (work.features(), tuple(work.labels.T)))
    return tf.data.Dataset.from_tensor_slices(batches).repeat().prefetch(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder that MmoeWork was saved in")
    parser.add_argument("--experts", type=int, nargs="+", default=[128, 64], help="an expert's layer sizes")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--bfloat16", action="store_true", help="multiply in bfloat16; needs a CPU that has it")
    parser.add_argument("--patched", action="store_true", help="remove a penalty that no setting removes")
    arguments = parser.parse_args()
    if arguments.patched:
        patch_out_penalty()

    tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": arguments.bfloat16})
    work = MmoeWork.load(arguments.work)
    model = deepctr_mmoe(work, arguments.experts)
    # The legacy Adagrad is one fused op. The newer one, XLA and Keras 3 all measured slower.
    optimizer = tf.keras.optimizers.legacy.Adagrad(0.05)
    model.compile(optimizer, ["binary_crossentropy"] * len(TASKS), steps_per_execution=STEPS_PER_EPOCH)
    print(json.dumps(fit_speed(model, ready_batches(work), BATCH_SIZE, STEPS_PER_EPOCH, arguments.seconds)))


if __name__ == "__main__":
    main()
