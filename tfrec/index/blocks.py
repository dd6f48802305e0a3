"""Lists of item rows, cut into blocks of one size. Gathering a block costs about as much as gathering one number."""

import numpy as np


def in_blocks(rows: np.ndarray, lengths: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """From lists that follow one another in `rows`: [blocks, size], padded with row 0, and each list's block count."""
    blocks = -(-lengths // size)
    padding = blocks * size - lengths
    padded = np.zeros(blocks.sum() * size, np.int32)
    padded[np.arange(len(rows)) + np.repeat(np.cumsum(padding) - padding, lengths)] = rows
    return padded.reshape(-1, size), blocks
