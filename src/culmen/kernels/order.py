"""The lowest and highest few of many draws, kept as the draws go by."""

import numpy as np

from culmen.kernels.jit import kernel
from culmen.kernels.lanes import WIDTH, load, store, where


@kernel
def keep_ends(draws: np.ndarray, ends: np.ndarray) -> None:
    """Insert draws[draw, cell] into ends[strip, 0, rank, lane], which rise, and [.., 1, ..], which
    fall. A strip is `WIDTH` cells."""
    strips, _, ranks, _ = ends.shape
    for strip in range(strips):
        first = strip * 2 * ranks * WIDTH
        for draw in range(len(draws)):
            low = high = load(draws, (draw * strips + strip) * WIDTH)
            for rank in range(ranks):
                below, above = first + rank * WIDTH, first + (ranks + rank) * WIDTH
                held = load(ends, below)
                store(ends, below, where(held > low, low, held))
                low = where(held > low, held, low)
                held = load(ends, above)
                store(ends, above, where(high > held, high, held))
                high = where(high > held, held, high)
