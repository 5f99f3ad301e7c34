"""The pieces that families share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from culmen.errors import listing
from culmen.kernels.lanes import WIDTH


class BadCell(Exception):
    """A cell is infinite, too large, or outside its family's support. The caller names it."""


def new_scores(classes: int, count: int) -> np.ndarray:
    """Room for a score for each class and row. Rows are padded to whole lanes.

    The padding may hold anything, NaN included: slice it off before NumPy does arithmetic on it.
    """
    return np.empty((classes, -(-count // WIDTH) * WIDTH))


def placed(array: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The rows of `array` at `old`, with zeros where that is -1."""
    out = np.zeros((len(old), *array.shape[1:]))
    out[old >= 0] = array[old[old >= 0]]
    return out


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and 0 where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


def expect(
    name: str,
    array: np.ndarray,
    shape: tuple[int, ...],
    least: float = -np.inf,
    strict: bool = False,
) -> None:
    """Check an array from a model file: its shape, and that it is finite and not too small."""
    if array.shape != shape:
        raise ValueError(f"`{name}` has the shape {array.shape}, not {shape}")
    if not (np.isfinite(array) & (array > least if strict else array >= least)).all():
        raise ValueError(f"`{name}` holds a number that it cannot have")


def named(names: Sequence[object], which: np.ndarray) -> str:
    """List the names that a mask, or an array of positions, picks."""
    places = np.flatnonzero(which) if which.dtype == bool else which
    return listing(list(dict.fromkeys(names[j] for j in places.tolist())))


def dirichlet(shares: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A posterior draw of each row of `shares`, which was estimated from so many `counts`."""
    # Half a count is Jeffreys's prior, which keeps a level that was never seen possible.
    parts = rng.standard_gamma(np.maximum(shares * (counts[:, None] + shares.shape[1] / 2), 0.5))
    return np.asarray(parts / parts.sum(axis=1, keepdims=True))


def fisher(log_tails: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """One tail chance from the summed logs of independent ones; 1 where there are no `tests`."""
    from scipy.special import gammaincc

    return np.asarray(gammaincc(np.maximum(tests, 1), abs(log_tails)))
