"""How shoppers respond to a page: the true probabilities, and labels drawn from them."""

import numpy as np
import polars as pl

from tfrec.data.shop.catalogue import Catalogue
from tfrec.data.shop.queries import relevance
from tfrec.data.shop.sampling import MINUTE, timestamps
from tfrec.data.shop.shoppers import Shoppers, taste
from tfrec.data.shop.visits import Requests

# By device: phone, desktop, tablet.
POSITION_DECAY = np.array([0.55, 0.4, 0.45])
CLICK_SHIFT = np.array([0.1, -0.15, 0.0])
BUY_SHIFT = np.array([-0.15, 0.35, 0.0])


def probabilities(
    catalogue: Catalogue, shoppers: Shoppers, requests: Requests, item: np.ndarray
) -> dict[str, np.ndarray]:
    """P(click), P(collect | click) and P(buy | click) for pages of items, [requests, slots]."""
    shopper, device = requests.shopper[:, None], requests.device[:, None]
    irrelevance = 1 - relevance(catalogue, requests, item)
    liking = taste(shoppers, catalogue, shopper, item)
    quality = catalogue.quality[item]
    over_budget = catalogue.price_level[item] - shoppers.price_level[shopper]
    # The session's intent counts even when the query does not state it.
    on_intent = catalogue.category[item] == catalogue.category[requests.wanted][:, None]
    foreign = catalogue.chinese[item] != shoppers.chinese[shopper]

    looked_at = np.arange(1, item.shape[1] + 1) ** -POSITION_DECAY[device]
    attracted = _sigmoid(
        -1.75
        - 3.0 * irrelevance
        + liking
        + 0.9 * on_intent
        + 0.3 * quality
        + 0.4 * catalogue.trend(item, requests.day[:, None])
        - 0.4 * foreign
        + shoppers.eagerness[shopper]
        + CLICK_SHIFT[device]
    )
    # Quality shows on the item's page, and the tasks disagree on price: dear items are saved, cheap ones bought.
    collect = -2.3 - 0.6 * irrelevance + 0.6 * liking + 0.3 * quality + 0.6 * over_budget
    buy = -2.9 - 1.5 * irrelevance + 0.3 * liking + 0.5 * on_intent + 0.6 * quality - 0.9 * over_budget
    return {"click": looked_at * attracted, "collect": _sigmoid(collect), "buy": _sigmoid(buy + BUY_SHIFT[device])}


def draw_labels(rng: np.random.Generator, truth: dict[str, np.ndarray], day: np.ndarray) -> pl.DataFrame:
    """The labels, when each purchase became known, and the truths. All inputs are flat."""
    happened = {task: rng.random(len(day)) < probability for task, probability in truth.items()}
    labels = {task: (happened["click"] & happened[task]).astype(np.int8) for task in truth}
    delay = np.clip(rng.lognormal(np.log(25), 1.2, len(day)), 2, 12 * 60) * MINUTE
    bought_at = timestamps(np.where(labels["buy"], day + delay, np.nan))
    return pl.DataFrame({**labels, "bought_at": bought_at, **{f"true_{task}": truth[task] for task in truth}})


def _sigmoid(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit))
