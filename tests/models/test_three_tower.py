import numpy as np
import pytest

from tfrec.layers.base import MASKED
from tfrec.models.relevance import RelevanceHead

from ..layers.reference import close, normal, run, tensors
from .samples import SCHEMA, ranking_batch, three_tower

INPUTS, LABELS = ranking_batch()


def test_cached_item_outputs_give_the_same_scores():
    model = three_tower()
    expected = run(model, INPUTS)
    flat = {name: INPUTS[name].reshape(12, -1) for name in ("item_codes", "item_numbers")}
    cached = model.item_outputs(tensors(flat)).numpy().reshape(3, 4, -1)
    found = model.upper(*tensors(({name: INPUTS[name] for name in INPUTS if name not in flat}, cached)))
    for name in ("logits", "relevance"):
        close(found[name], expected[name])


@pytest.mark.parametrize(
    ("cross_tower", "changed", "moved"),
    [
        (True, "cross_signals", {"logits", "relevance"}),
        (True, "request_signals", {"logits", "relevance"}),
        (True, "retrieval_signals", {"relevance"}),
        (False, "cross_signals", set()),
    ],
)
def test_which_outputs_see_which_signals(cross_tower, changed, moved):
    model = three_tower(cross_tower=cross_tower)
    before, after = run(model, INPUTS), model(tensors(INPUTS | {changed: -INPUTS[changed]}))
    assert {name for name in before if not np.allclose(before[name], after[name])} == moved


def test_untrained_models_keep_retrievals_order_and_the_priors():
    model = three_tower(keep_negatives=0.2)
    outputs = model(tensors(INPUTS))
    close(outputs["relevance"], INPUTS["prior"])
    close(model.calibration(outputs["logits"])[0, 0], [task.prior for task in SCHEMA.tasks])
    close(RelevanceHead([4])(tensors(INPUTS | {"rising_signals": 0 * INPUTS["rising_signals"]})), INPUTS["prior"])


def test_distillation_is_zero_exactly_when_the_real_candidates_agree():
    model, teacher = three_tower(), {"logits": normal(3, 4, 3), "relevance": normal(3, 4)}
    inputs = {"log_weight": np.float32([[0, 1, 0, MASKED]] * 3)}

    def loss(name, candidates):
        student = teacher | {name: teacher[name].copy()}
        student[name][:, candidates] += 1
        return float(model.batch_loss(*tensors((inputs, teacher, student)), None))

    close([loss("logits", [3]), loss("relevance", [3]), loss("relevance", [0, 1, 2])], np.zeros(3))
    assert min(loss("logits", [0]), loss("relevance", [0])) > 0.01


def test_a_rising_signal_never_lowers_relevance():
    model = RelevanceHead([4])
    before = run(model, INPUTS)
    for column in np.eye(2, dtype=np.float32):
        assert (model(tensors(INPUTS | {"rising_signals": INPUTS["rising_signals"] + column})).numpy() > before).all()
