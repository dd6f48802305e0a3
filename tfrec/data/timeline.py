"""Finding a key's last entry strictly before a time, for many keys and times at once."""

import numpy as np


def find(sorted_keys: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each key is or would be, and whether it is there."""
    place = np.searchsorted(sorted_keys, keys)
    if not len(sorted_keys):
        return place, np.zeros(keys.shape, bool)
    return place, sorted_keys[np.minimum(place, len(sorted_keys) - 1)] == keys


class Timeline:
    """Groups entries, given in time order, by key. `order` is that arrangement, and positions refer to it."""

    def __init__(self, keys: np.ndarray, times: np.ndarray) -> None:
        self.order = np.argsort(keys, kind="stable")
        grouped = keys[self.order]
        self.is_first = np.ones(len(keys), bool)
        self.is_first[1:] = grouped[1:] != grouped[:-1]
        self.keys = grouped[self.is_first]
        self.bounds = np.append(np.flatnonzero(self.is_first), len(keys))
        self._times = times
        # An entry's place in time order stands in for its time, so that key and time fit one integer.
        self._stamps = (np.cumsum(self.is_first) - 1) * (len(keys) + 1) + self.order

    def before(self, keys: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The start and end positions of each key's entries that are strictly earlier than its time."""
        place, found = find(self.keys, keys)
        start = self.bounds[place]
        stamps = place * (len(self.order) + 1) + np.searchsorted(self._times, times)
        end = start.copy()
        end[found] = np.searchsorted(self._stamps, stamps[found])
        return start, end
