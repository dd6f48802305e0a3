"""What a shopper types, and how well an item answers it."""

import numpy as np
import polars as pl

from tfrec.data.shop import text
from tfrec.data.shop.catalogue import Catalogue
from tfrec.data.shop.visits import Requests
from tfrec.data.shop.vocabulary import BRANDS, CATEGORIES, COLOURS, DEPARTMENTS, MATERIALS, QUERY_FILLER

# The share of its relevance that an item keeps when it differs in something that the query states.
KEPT_ON_MISMATCH = {"department": 0.1, "category": 0.3, "brand": 0.3, "colour": 0.55, "material": 0.7}
KEPT_BY_OTHER_MODELS = 0.6


def write_queries(rng: np.random.Generator, catalogue: Catalogue, requests: Requests) -> pl.Series:
    count, wanted, chinese = len(requests), requests.wanted, requests.chinese

    def sometimes(share: float) -> np.ndarray:
        return rng.random(count) < share

    category = text.either(
        requests.uses_synonym,
        text.say([each.synonym for each in CATEGORIES], catalogue.category[wanted], chinese),
        text.say([each.name for each in CATEGORIES], catalogue.category[wanted], chinese),
    )
    words = {
        "brand": text.say(BRANDS, catalogue.brand[wanted], chinese & sometimes(0.7)),
        "model": catalogue.model.gather(wanted),
        "colour": text.say(COLOURS, catalogue.colour[wanted], chinese),
        "material": text.say(MATERIALS, catalogue.material[wanted], chinese),
        "department": text.say([each.name for each in DEPARTMENTS], catalogue.department[wanted], chinese),
        "category": category,
    }
    filler = text.say(QUERY_FILLER, rng.integers(len(QUERY_FILLER), size=count), chinese)
    parts = [text.only(filler, requests.states("category") & sometimes(0.08))]
    parts += [text.only(word, requests.states(attribute)) for attribute, word in words.items()]
    queries = text.join(parts, spaced=~chinese | sometimes(0.3))

    queries = text.either(requests.mistyped & ~chinese, text.mistype(queries, rng), queries)
    queries = text.respell(queries, text.HOMOPHONES, requests.mistyped & chinese)
    queries = text.either(sometimes(0.8), queries.str.to_lowercase(), queries)
    queries = text.either(sometimes(0.06), queries.str.to_titlecase(), queries)
    queries = text.either(sometimes(0.02), queries.str.to_uppercase(), queries)
    queries = text.respell(queries, text.TRADITIONAL, chinese & sometimes(0.08))
    return text.respell(queries, text.FULL_WIDTH, chinese & sometimes(0.03))


def relevance(catalogue: Catalogue, requests: Requests, item: np.ndarray) -> np.ndarray:
    """[requests, items] in (0, 1]: 1 if the item is all that the query states, so always 1 for an empty query."""
    wanted = requests.wanted[:, None]
    result = np.where(requests.states("model")[:, None] & (item != wanted), KEPT_BY_OTHER_MODELS, 1.0)
    for attribute, kept in KEPT_ON_MISMATCH.items():
        stated = requests.states(attribute)
        if attribute == "department":
            stated = stated | requests.states("category")
        values = getattr(catalogue, attribute)
        result *= np.where(stated[:, None] & (values[item] != values[wanted]), kept, 1.0)
    return result
