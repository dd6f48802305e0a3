"""Whether two answers of a signature are the same, up to rounding."""

from collections.abc import Mapping

import numpy as np


def differences(
    expected: Mapping[str, np.ndarray], actual: Mapping[str, np.ndarray], tolerance: float = 1e-5
) -> list[str]:
    """Describes each expected output that differs. Items whose `score` nearly ties may come in either order."""
    swapped = _swapped_ties(expected, actual, tolerance)
    found = []
    for name, wanted in sorted(expected.items()):
        got = actual.get(name)
        if got is None or got.shape != wanted.shape:
            found.append(f"{name} is {'missing' if got is None else got.shape}, not of shape {wanted.shape}")
            continue
        same = _close(wanted, got, tolerance) if wanted.dtype.kind == "f" else wanted == got
        if swapped is not None and name != "score" and swapped.shape == wanted.shape:
            same = same | swapped
        if not np.all(same):
            first = int(np.argmin(same))
            where = [int(index) for index in np.unravel_index(first, wanted.shape)]
            found.append(f"{name}{where} is {got.item(first)!r}, not {wanted.item(first)!r}")
    return found


def _close(a: np.ndarray, b: np.ndarray, tolerance: float) -> np.ndarray:
    return np.isclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)


def _swapped_ties(
    expected: Mapping[str, np.ndarray], actual: Mapping[str, np.ndarray], tolerance: float
) -> np.ndarray | None:
    """The places of a ranked list that hold another item, where a tie explains it."""
    score, wanted, got = expected.get("score"), expected.get("item_id"), actual.get("item_id")
    if score is None or wanted is None or got is None or not score.shape == wanted.shape == got.shape:
        return None
    if score.ndim != 2:
        return None
    swapped = np.zeros(score.shape, bool)
    for row, place in np.argwhere(wanted != got):
        listed = np.flatnonzero(wanted[row] != b"")
        earlier_place = np.flatnonzero(wanted[row] == got[row, place])
        # An item from beyond the cut can only have tied with the last one listed.
        rivals = earlier_place if earlier_place.size else listed[-1:]
        swapped[row, place] = _close(score[row, place], score[row, rivals], tolerance).any()
    return swapped
