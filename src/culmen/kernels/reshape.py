"""Column transforms."""

import numpy as np

from culmen.kernels.jit import kernel
from culmen.kernels.lanes import WIDTH, exp, load, log1p, scratch, store, where
from culmen.kernels.strips import address, plain, read_strip

FARTHEST = 1e100
"""Deviations from the centre at which a finite value is held, so that its square is finite."""


@kernel
def yeo_johnson(
    layout: np.ndarray, start: int, count: int, terms: np.ndarray, out: np.ndarray
) -> None:
    """Fill out[column, row] from terms[column] = (centre, scale, power); rows are padded."""
    strip = scratch(len(layout) * WIDTH, 0.0)
    for row in range(0, count, WIDTH):
        rows = min(WIDTH, count - row)
        read_strip(layout, start + row, rows, address(strip), plain(1), plain(WIDTH))
        for j in range(len(layout)):
            x = load(strip, j * WIDTH)
            z = (x - terms[j, 0]) / terms[j, 1]
            if terms[j, 2] != 1.0:
                sign = where(z < 0.0, -1.0, 1.0)
                power = where(z < 0.0, 2.0 - terms[j, 2], terms[j, 2])
                log = log1p(where(z * sign > FARTHEST, FARTHEST, z * sign))
                z = sign * where(power == 0.0, log, (exp(log * power) - 1.0) / power)
            # Gaps and infinities pass through, for the density to find.
            store(out, j * out.shape[1] + row, where(x * 0.0 == 0.0, z, x))


@kernel
def count_edges(column: np.ndarray, edges: np.ndarray) -> None:
    """Replace each value of a padded column by the number of edges that it is above."""
    for row in range(0, len(column), WIDTH):
        x = load(column, row)
        count = x * 0.0
        for edge in edges:
            count += where(x > edge, 1.0, 0.0)
        store(column, row, count)


@kernel
def look_up(column: np.ndarray, table: np.ndarray) -> None:
    """Replace each level by its entry in `table`, and a gap by the last entry."""
    for row in range(len(column)):
        level = column[row]
        column[row] = table[np.int64(level) if 0.0 <= level < len(table) else len(table) - 1]
