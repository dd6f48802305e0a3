"""Searches in sorted arrays, for many keys and times at once."""

import numpy as np

FOREVER = 2**62


def find(sorted_keys: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each key is or would be, and whether it is there."""
    place = np.searchsorted(sorted_keys, keys)
    if not len(sorted_keys):
        return place, np.zeros(keys.shape, bool)
    return place, sorted_keys[np.minimum(place, len(sorted_keys) - 1)] == keys


def last_before(times: np.ndarray, after: np.ndarray, last: np.ndarray, limits: np.ndarray | int) -> np.ndarray:
    """The latest position in (`after`, `last`] whose time is strictly before the limit, or else `after`.

    `times` ascends within each such range. Most searches end at once, on `last`.
    """
    found, limits = last.flatten(), np.broadcast_to(limits, last.shape).ravel()
    pending = np.flatnonzero((found > after.ravel()) & (times[found] >= limits))
    low, high, limits = after.ravel()[pending], found[pending] - 1, limits[pending]
    while len(pending):
        found[pending] = low
        unsettled = np.flatnonzero(low < high)
        pending, low, high, limits = pending[unsettled], low[unsettled], high[unsettled], limits[unsettled]
        middle = (low + high + 1) >> 1
        earlier = times[middle] < limits
        low, high = np.where(earlier, middle, low), np.where(earlier, high, middle - 1)
    return found.reshape(last.shape)
