import numpy as np
import pytest

from tfrec.models.mmoe import MMoE
from tfrec.models.shared_bottom import SharedBottom

from ..layers.reference import close, linear, mlp, run, sigmoid, softmax, tensors
from .samples import SCHEMA, ranker, ranking_batch, schema_with

INPUTS, LABELS = ranking_batch()
PRIORS = np.array([task.prior for task in SCHEMA.tasks])
PRIOR_LOGITS = np.log(PRIORS / (1 - PRIORS))


def crossed(model):
    x = model.joined(tensors(INPUTS)).numpy()
    return x + x * linear(model.cross.up, linear(model.cross.down, x))


def test_mmoe():
    model = ranker(MMoE, gate_temperature=2.0)
    found, x = run(model, INPUTS), crossed(model)
    firsts = np.split(np.maximum(linear(model.experts.first, x), 0), 3, axis=-1)
    experts = [mlp(rest, first) for rest, first in zip(model.experts.rest, firsts, strict=True)]
    gates = [softmax(logits / 2.0) for logits in np.split(linear(model.gates.logits, x), 3, axis=-1)]
    mixtures = [sum(gate[..., [at]] * expert for at, expert in enumerate(experts)) for gate in gates]
    heads = [mlp(tower, mixture) for tower, mixture in zip(model.towers, mixtures, strict=True)]
    close(found, np.concatenate(heads, axis=-1) + PRIOR_LOGITS)
    close(model.gate_weights(tensors(INPUTS)), np.stack(gates, axis=2).reshape(-1, 3, 3))


def test_shared_bottom():
    model = ranker(SharedBottom)
    found, shared = run(model, INPUTS), mlp(model.network, crossed(model))
    close(found, np.concatenate([mlp(tower, shared) for tower in model.towers], axis=-1) + PRIOR_LOGITS)


def test_gate_dropout_reaches_the_gates_in_training_only():
    model = ranker(gate_dropout=0.5, dropout=0.0)
    served = run(model, INPUTS)
    close(model(tensors(INPUTS)), served)
    assert not np.allclose(model(tensors(INPUTS), training=True), served)


def test_a_candidates_score_does_not_depend_on_the_others():
    model = ranker()
    found = run(model, INPUTS)
    one = {name: values[2:] for name, values in INPUTS.items()}
    one |= {name: one[name][:, 3:] for name in one if name.startswith(("item", "candidate", "pair"))}
    one |= {name: one[name][:, :1] for name in one if name.startswith("history")}
    close(model(tensors(one)), found[2:, 3:])


@pytest.mark.parametrize(
    "name",
    [
        "user_codes",
        "user_numbers",
        "item_codes",
        "item_numbers",
        "scene_codes",
        "history_codes",
        "request_signals",
        "pair_signals",
    ],
)
def test_every_group_of_features_counts_and_may_be_missing(name):
    model = ranker()
    present = run(model, INPUTS)
    missing = model(tensors(INPUTS | {name: np.full_like(INPUTS[name], 0 if "codes" in name else np.nan)}))
    assert np.isfinite(missing).all()
    assert np.abs(missing - present).max() > 1e-5


def test_calibrated_heads_start_at_their_priors_whatever_the_sampling():
    model = ranker(keep_negatives=0.2)
    model(tensors(INPUTS))
    for tower in model.towers:
        tower.out.kernel.assign(0 * tower.out.kernel)
    logits = model(tensors(INPUTS))[0, 0]
    close(model.calibration(logits), PRIORS)
    # The conditional head sees no sampled row.
    close(sigmoid(logits), PRIORS / (PRIORS + (1 - PRIORS) * [0.2, 1, 0.2]))


def test_position_adds_a_term_that_depends_on_nothing_else():
    model, positions = ranker(), np.int32([[0, 1, 5000, -1]] * 3)
    shown = run(model, INPUTS | {"position": positions})
    terms = shown - model(tensors(INPUTS)).numpy()
    close(terms, [terms[0]] * 3)
    assert len(np.unique(terms[0].round(3))) == terms[0].size


def test_the_position_tower_starts_at_zero_and_needs_positions_in_the_log():
    model = ranker()
    close(model(tensors(INPUTS | {"position": np.int32([[0, 1, 2, 3]] * 3)})), model(tensors(INPUTS)))
    assert ranker(schema=schema_with(has_position=False)).position is None
