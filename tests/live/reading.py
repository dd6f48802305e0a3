"""A store's state as requests see it."""

from datetime import datetime

import numpy as np

# After the small shop's log has ended.
LATER = datetime(2025, 5, 1)
READ_AT = 1_750_000_000_000


def event(**columns):
    return {"user_id": "u1", "item_id": "i1", "query": "tent", "device": "phone", "time": LATER} | columns


def seen(store, users=("u1", "u2", "u3", ""), query="tent", scene="phone"):
    """The histories of these users, and all their readings for every item."""
    items = store.catalogue.ids.drop_nulls().sort().to_list()
    states = [store.read_request(user, query, scene, READ_AT) for user in users]
    readings = [part.ravel() for state in states for part in (state.readings, store.read_items(state, items))]
    return [state.history for state in states], np.concatenate(readings)


def same(one, other):
    return one[0] == other[0] and np.allclose(one[1], other[1], rtol=1e-5, atol=1e-5)


def counts(store, user="u1", item="i1"):
    """The impressions and each task's positives of this user on this item."""
    readings, start = store.read_items(store.read_request(user, "", None), [item])[0], 0
    for statistic in store.schema.statistics_of(per_candidate=True):
        width = statistic.width(len(store.schema.actions))
        if statistic.name == "user x item":
            return readings[start : start + width - 1].round(1).tolist()
        start += width


def stored(store, table):
    return {key: value for piece in store.backend.scan(table) for key, value in piece.items()}
