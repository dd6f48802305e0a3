from typing import get_args

import numpy as np
import pytest
import tensorflow as tf

from tfrec.config.stages import Formula
from tfrec.layers.fusion import FORMULAS

from .reference import close, first, tensors

# A cart is conditional on the click, and a purchase on the cart. A like is not conditional.
TASKS, PARENTS = ["click", "cart", "buy", "like"], [None, 0, 1, None]
W, A, B, PRICE_EXPONENT = np.array([1, 2, 5, -0.5]), np.array([1, 0.5, 2, 1.5]), np.array([0, 1, 3, 0]), 0.7
RNG = np.random.default_rng(0)
P = (RNG.uniform(0.3, 1, (2, 5, 4)) * [1, 1, 1, 0.3]).astype(np.float32)
PRICE = RNG.uniform(5, 50, (2, 5)).astype(np.float32)
every_formula = pytest.mark.parametrize("formula", get_args(Formula))


def expected(formula, p, price, w=W, a=A):
    """One request's scores."""
    click, cart, buy, like = p.astype(float).T
    joint = np.column_stack([click, click * cart, click * cart * buy, like])
    given_click = np.column_stack([cart, cart * buy, like / click])
    ranks = 1 + (joint[None] > joint[:, None]).sum(axis=1)
    return {
        "weighted_sum": joint @ w,
        "click_weighted": click * (1 + given_click @ w[1:]),
        "power_product": (p**a).prod(axis=1),
        "price_power_product": price**PRICE_EXPONENT * (p**a).prod(axis=1),
        "weighted_power_product": ((1 + w * joint) ** a).prod(axis=1),
        "rank_sum": (w / (ranks**a + B)).sum(axis=1),
    }[formula]


def fuse(formula, p=P, real=None, price=PRICE, settings=None, **overrides):
    if settings is None:
        values = {"weights": W, "exponents": A, "offsets": B}
        settings = {name: dict(zip(TASKS, each.tolist(), strict=True)) for name, each in values.items()}
    layer = FORMULAS[formula]({"price_exponent": PRICE_EXPONENT} | settings, TASKS, PARENTS)
    p, real = np.float32(p), np.ones(np.shape(p)[:2], bool) if real is None else real
    return layer(*tensors((p, real, np.float32(price)[: len(p), : p.shape[1]])), **tensors(overrides)).numpy()


def nearly(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-4, equal_nan=False)


@every_formula
def test_formula(formula):
    nearly(fuse(formula), [expected(formula, *request) for request in zip(P, PRICE, strict=True)])


@every_formula
@pytest.mark.parametrize("padding", [1.0, np.nan])
def test_padding_scores_zero_and_moves_no_other_score(formula, padding):
    real = first([5, 3, 0])[1:]
    found = fuse(formula, np.where(real[..., None], P, padding), real, np.where(real, PRICE, padding))
    nearly(found[0, :3], expected(formula, P[0, :3], PRICE[0, :3]))
    assert (found[~real] == 0).all()


@every_formula
def test_one_request_overrides_weights_and_exponents_except_where_nan(formula):
    weights, exponents = np.full((2, 2, 4), np.nan, np.float32)
    weights[0, 1], exponents[0, 2] = 0, 0
    found = fuse(formula, weights=weights, exponents=exponents)
    nearly(found[0], expected(formula, P[0], PRICE[0], W * [1, 0, 1, 1], A * [1, 1, 0, 1]))
    nearly(found[1], expected(formula, P[1], PRICE[1]))


@every_formula
def test_zeros_give_finite_scores_that_the_other_tasks_still_order(formula):
    p = [[[0, 0, 0, 0], [0.2, 0.5, 0, 0], [0.6, 0.5, 0, 0]]]
    (found,) = fuse(formula, p, price=[[9, 9, 9]], settings={})
    assert 0 <= found[0] < found[1] < found[2] < np.inf
    assert np.isfinite(fuse(formula, p, price=[[0, 0, 0]], settings={"exponents": {"like": -1}})).all()


@every_formula
def test_no_requests_or_no_candidates(formula):
    assert fuse(formula, P[:0]).shape == (0, 5)
    assert fuse(formula, P[:, :0]).shape == (2, 0)


def test_tasks_weigh_one_unless_others_are_given_weights():
    p = [[[0.5, 0.5, 0.5, 0.25]]]
    close(fuse("weighted_sum", p, settings={}), [[0.5 + 0.25 + 0.125 + 0.25]])
    close(fuse("weighted_sum", p, settings={"weights": {"buy": 8}}), [[1]])


def test_ties_share_the_better_rank():
    p = np.float32([0.5, 0.9, 0.5, 0.1])[None, :, None].repeat(4, axis=2)
    close(fuse("rank_sum", p, settings={"weights": {"click": 1}}), [[1 / 2, 1, 1 / 2, 1 / 4]])


def test_no_task_is_more_than_certain_given_the_click():
    close(fuse("click_weighted", [[[0.1, 0, 0, 0.9]]], settings={"weights": {"like": 2}}), [[0.1 * (1 + 2)]])


def test_a_missing_price_is_the_requests_mean_or_one():
    price = [[10, np.nan, 30, 1000], [np.nan] * 4]
    found = fuse("price_power_product", np.ones((2, 4, 4)), first([4, 3, 3])[1:], price, {"price_exponent": 1})
    close(found, [[10, 20, 30, 0], [1, 1, 1, 0]])


def test_the_price_formula_asks_for_its_price():
    with pytest.raises(ValueError, match="needs `price`"):
        FORMULAS["price_power_product"]({}, TASKS, PARENTS)(tf.constant(P), tf.ones([2, 5], tf.bool))
