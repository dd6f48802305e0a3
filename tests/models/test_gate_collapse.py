"""A small MMoE is made to collapse in two ways, and `polarisation` shows what each remedy does."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from tfrec.features.schema import Schema, TaskSchema
from tfrec.layers.gate import polarisation
from tfrec.models.optimizer import make_optimizer

from ..layers.reference import normal, tensors
from .samples import ranker

ROWS, STEPS = 256, 300
SCHEMA = Schema(
    fields={group: [] for group in ("user", "item", "scene", "candidate")},
    tasks=[TaskSchema(name="click"), TaskSchema(name="like")],
    labelled=True,
)
PLAIN = {"cross_rank": 0, "experts": 4, "expert": [8], "tower": [], "gate_temperature": 1, "gate_dropout": 0}


def trained_gates(head_start=0.0, off_centre=0.0, **settings):
    """The polarisation of the gates as served, and the loss."""
    keras.utils.set_random_seed(0)
    x = normal(ROWS, 1, 16)
    labels = (x[..., :2] + x[..., 2:3] > 0).astype(np.float32)
    inputs = dict.fromkeys(("user_numbers", "scene_numbers", "request_signals"), x[:, 0, :0])
    inputs |= {"item_numbers": x[..., :0], "candidate_numbers": x[..., :0], "pair_signals": x + np.float32(off_centre)}
    model, inputs = ranker(schema=SCHEMA, dropout=0, weight_decay=0, **PLAIN | settings), tensors(inputs)
    model(inputs)
    model.gates.logits.bias.assign([head_start, 0, 0, 0] * 2)
    model.compile(make_optimizer(model.settings))
    step = tf.function(lambda: model.train_step((inputs, labels)), autograph=False)
    for _ in range(STEPS):
        step()
    measures = {name: np.array(values) for name, values in polarisation(model.gate_weights(inputs).numpy()).items()}
    return measures | {"loss": float(model.batch_loss(inputs, labels, model(inputs), None))}


def with_a_favourite(**remedy):
    """One expert starts ahead, so it learns fastest and stays ahead."""
    return trained_gates(head_start=3.0, optimizer="adagrad", learning_rate=0.3, table_accumulator=0.1, **remedy)


@pytest.fixture(scope="module")
def collapsed():
    return with_a_favourite()


def test_both_gates_stay_on_the_favourite(collapsed):
    assert (collapsed["load"][:, 0] > 0.85).all()
    assert (collapsed["entropy"] < 0.3).all()


def test_temperature_shares_the_load(collapsed):
    found = with_a_favourite(gate_temperature=5)
    assert (found["load"] > 0.1).all()
    assert (found["entropy"] > collapsed["entropy"] + 0.5).all()
    assert found["loss"] < 0.1


def test_dropout_moves_load_to_the_other_experts(collapsed):
    found = with_a_favourite(gate_dropout=0.4)
    assert found["load"][:, 1:].sum() > 1.4 * collapsed["load"][:, 1:].sum()
    assert found["entropy"].mean() > collapsed["entropy"].mean() + 0.05
    assert found["loss"] < 0.1


def test_temperature_stops_large_steps_from_saturating_the_gates():
    saturated, tempered = (
        trained_gates(off_centre=3.0, optimizer="adam", learning_rate=0.05, gate_temperature=each) for each in (1, 20)
    )
    assert saturated["entropy"].min() < 0.05
    assert saturated["load"].max(axis=0).min() < 0.001, "some expert serves no task"
    assert tempered["entropy"].mean() > 0.2
