import numpy as np
import pytest

from tfrec.features.schema import TaskSchema
from tfrec.layers.base import MASKED
from tfrec.models.losses import list_loss, task_loss

from ..layers.reference import close, normal, sigmoid, softmax, tensors
from .samples import SCHEMA, ranker, ranking_batch, schema_with

INPUTS, LABELS = ranking_batch()
LOGITS = 2 * normal(*LABELS.shape)


@pytest.mark.parametrize("rank", [0, 1, 2, 3], ids=["unweighted", "per request", "per row", "per head"])
def test_task_loss(rank):
    weights = np.abs(normal(*LABELS.shape[:rank], seed=1)) if rank else None
    total = 0.0
    for at in np.ndindex(LABELS.shape):
        task, p = SCHEMA.tasks[at[-1]], sigmoid(LOGITS[at])
        if task.parent is None or LABELS[(*at[:2], task.parent)]:
            total -= task.weight * np.log(p if LABELS[at] else 1 - p) * (weights[at[:rank]] if rank else 1)
    found = task_loss(SCHEMA, *tensors((LOGITS, LABELS)), tensors(weights) if rank else None)
    close(found, total / LABELS[..., 0].size)


def test_a_positive_without_its_parent_teaches_nothing():
    def loss(labels, buy_logit):
        return float(task_loss(SCHEMA, *tensors((np.float32([[[0, buy_logit, 0]]]), np.float32([[labels]]))), None))

    assert loss([0, 1, 0], -5) == loss([0, 1, 0], 5)
    assert loss([1, 1, 0], -5) > loss([1, 1, 0], 5)


def test_list_loss_weighs_requests_alike_and_skips_padding():
    logits, targets = np.float32([[1, 2, 3], [1, 0, MASKED], [5, 1, 0]]), np.float32([[1, 1, 0], [1, 0, 0], [0, 0, 0]])
    expected = -(np.log(softmax([1, 2, 3])[:2]).mean() + np.log(softmax([1, 0])[0])) / 3
    close(list_loss(*tensors((logits, targets))), expected)


def test_without_tasks_the_ranker_learns_a_softmax_over_weighted_candidates():
    model = ranker(schema=schema_with(labelled=False, tasks=[TaskSchema(name="score")]))
    targets, logits = np.eye(4, dtype=np.float32)[:3], LOGITS[..., :1]
    p = softmax(logits[..., 0] + INPUTS["log_weight"])
    close(model.batch_loss(*tensors((INPUTS, targets, logits)), None), -np.log(p.diagonal()).mean())
