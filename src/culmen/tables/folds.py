"""Shuffling rows for stratified folds."""

import numpy as np


def shuffled_units(
    codes: np.ndarray, units: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's unit, each unit's class, and an order of the units: by class, and else at random.

    Dealt out in that order, every fold gets its share of every class. Rows that share a value of
    `units` are one unit, whose class is that of its middle row.
    """
    owner, classes = np.arange(len(codes)), codes
    if units is not None:
        owner = np.unique(units, return_inverse=True)[1]
        sizes = np.bincount(owner)
        classes = codes[np.lexsort((codes, owner))][np.cumsum(sizes) - (sizes + 1) // 2]
    order = np.random.default_rng(seed).permutation(len(classes))
    return owner, classes, order[np.argsort(classes[order], kind="stable")]
