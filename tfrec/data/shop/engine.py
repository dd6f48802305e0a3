"""The shop's existing search engine, which decides what the log shows. It knows nothing of the shopper."""

import numpy as np

from tfrec.data.shop.catalogue import Catalogue
from tfrec.data.shop.queries import relevance
from tfrec.data.shop.sampling import Pools
from tfrec.data.shop.visits import Requests
from tfrec.data.shop.vocabulary import BRANDS, COLOURS

PAGE_SIZE = 10


class Engine:
    """Ranks a few dozen sampled candidates, so that a request's cost does not grow with the catalogue."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        exposure = catalogue.popularity**0.7
        self._everything = Pools(np.zeros_like(catalogue.category), exposure)
        category, brand = catalogue.category, catalogue.brand
        # Each pool is searched only if the query states its attributes. Narrower ones come later.
        self._pools = {
            ("department",): Pools(catalogue.department, exposure),
            ("brand",): Pools(brand, exposure),
            ("category",): Pools(category, exposure),
            ("brand", "department"): Pools(catalogue.department * len(BRANDS) + brand, exposure),
            ("brand", "category"): Pools(category * len(BRANDS) + brand, exposure),
            ("colour", "category"): Pools(category * len(COLOURS) + catalogue.colour, exposure),
        }

    def search(self, rng: np.random.Generator, requests: Requests) -> tuple[np.ndarray, np.ndarray]:
        """The items of each page, best first, and which of its slots are filled. Both are [requests, PAGE_SIZE]."""
        catalogue, day = self._catalogue, requests.day[:, None]
        item = np.sort(self._candidates(rng, requests), axis=1)
        # Like any keyword engine, it is weak on typos and synonyms and prefers titles in the query's language.
        understanding = np.where(requests.mistyped | requests.uses_synonym, 1.3, 2.8)[:, None]
        score = (
            understanding * relevance(catalogue, requests, item)
            + 0.8 * (catalogue.chinese[item] == requests.chinese[:, None])
            + 0.3 * np.log(catalogue.popularity[item])
            + 0.4 * catalogue.trend(item, day)
            + rng.gumbel(size=item.shape)
        )
        is_repeat = np.diff(item, axis=1, prepend=-1) == 0
        score[is_repeat | ~catalogue.on_sale(item, day)] = -np.inf
        best = np.argsort(-score, axis=1, kind="stable")[:, :PAGE_SIZE]
        return np.take_along_axis(item, best, axis=1), np.isfinite(np.take_along_axis(score, best, axis=1))

    def _candidates(self, rng: np.random.Generator, requests: Requests) -> np.ndarray:
        wanted = requests.wanted
        off_topic, narrow, broad = (self._everything.like(rng, wanted, count) for count in (8, 8, 16))
        for attributes, pool in self._pools.items():
            rows = np.flatnonzero(np.all([requests.states(each) for each in attributes], axis=0))
            narrow[rows] = pool.like(rng, wanted[rows], narrow.shape[1])
            if len(attributes) == 1:
                broad[rows] = pool.like(rng, wanted[rows], broad.shape[1])
        narrow[:, 0] = np.where(requests.states("model"), wanted, narrow[:, 0])
        return np.hstack([off_topic, narrow, broad])
