"""Examples a second of torch-rechub's MMoE through its trainer's `fit`."""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import torch
from torch_rechub.basic.features import DenseFeature, SparseFeature
from torch_rechub.models.multi_task import MMOE
from torch_rechub.trainers import MTLTrainer
from work import BATCH_SIZE, EMBEDDING_SIZE, EXPERTS, NUMBERS, TASKS, TOWER_SIZES, MmoeWork

Batch = tuple[dict[str, torch.Tensor], torch.Tensor]
TASK_TYPES = ["classification"] * len(TASKS)
WARM_UP_STEPS = 10


class TimedBatches:
    """Ready-made batches, where the library's loader would collate row by row. The epoch ends after `seconds`."""

    def __init__(self, batches: Sequence[Batch], seconds: float) -> None:
        self.batches = batches
        self.seconds = seconds
        self.steps = 0
        self.elapsed = 0.0

    def __iter__(self) -> Iterator[Batch]:
        batches = cycle(self.batches)
        yield from islice(batches, WARM_UP_STEPS)
        start = time.perf_counter()
        while not self.steps or self.elapsed < self.seconds:
            yield next(batches)
            self.steps += 1
            self.elapsed = time.perf_counter() - start


def batches_of(work: MmoeWork) -> list[Batch]:
    features = {name: torch.from_numpy(values) for name, values in work.features().items()}
    labels = torch.from_numpy(work.labels)
    parts = [slice(end - BATCH_SIZE, end) for end in range(BATCH_SIZE, len(labels) + 1, BATCH_SIZE)]
    return [({name: values[part] for name, values in features.items()}, labels[part]) for part in parts]


def rechub_mmoe(work: MmoeWork, expert_sizes: Sequence[int]) -> MMOE:
    columns = [SparseFeature(name, size, EMBEDDING_SIZE) for name, size in work.tables().items()]
    for column in columns:
        # By default a gradient is as large as its table, which pays only for tables smaller than a batch.
        column.get_embedding_layer().sparse = column.vocab_size > BATCH_SIZE
    towers = [{"dims": list(TOWER_SIZES)} for _ in TASKS]
    return MMOE([*columns, DenseFeature("numbers", NUMBERS)], TASK_TYPES, EXPERTS, {"dims": list(expert_sizes)}, towers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder that MmoeWork was saved in")
    parser.add_argument("--experts", type=int, nargs="+", default=[128, 64], help="an expert's layer sizes")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    work = MmoeWork.load(arguments.work)
    batches = batches_of(work)
    timed = TimedBatches(batches, arguments.seconds)
    model = rechub_mmoe(work, arguments.experts)
    with tempfile.TemporaryDirectory() as folder:
        trainer = MTLTrainer(model, TASK_TYPES, torch.optim.Adagrad, {"lr": 0.01}, n_epoch=1, model_path=folder)
        trainer.fit(timed, batches[:1])
    print(json.dumps({"examples_per_second": timed.steps * BATCH_SIZE / timed.elapsed, "timed_steps": timed.steps}))


if __name__ == "__main__":
    main()
