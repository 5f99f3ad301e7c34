"""Finding a few good shapes for the classes' densities, on held-out rows."""

from __future__ import annotations

import numpy as np

from culmen.families.normal.regularised import LADDERS, Shape
from culmen.tuning.bases import Numbers, indicators
from culmen.tuning.densities.shapes import Candidate, FoldedBasis, ShapeSearch, better
from culmen.tuning.validation import CrossValidation

_SHRINKAGE_STARTS, _PRIOR_ROWS_STARTS, _DOF_START = (0.003, 0.2), (np.inf, 100.0, 10.0), 12.0
"""Where the climbs begin: on rungs of `LADDERS` far enough apart for one to be near the top."""
_CLUSTERS = (2, 6, 18, 54)
"""For each class. They triple, so that a few tries span the range."""
_ROWS_A_CLUSTER = 5
_MORE_CLUSTERS = 1.3
"""A try must have so many times the last one's clusters, which small classes may not allow."""
_CLUSTER_GAIN, _MISSES = 0.01, 2
"""The share of the loss that more clusters must save, and how often in a row they may fail to."""
_CLUSTER_PRIOR_ROWS = 100.0
"""The most to begin with. Clusters that share one covariance seldom show what they are worth."""
_MOST_COVARIANCE_CELLS = 400_000
_BADLY_SKEWED = 0.1
"""The gain in log likelihood a row for which the picture takes a transform: one can hide a slip."""
_CLEARLY_CLUSTERED, _CLEAR_LOSS, _DESCRIBING_CLUSTERS = 0.7, 5.0, 8
"""The picture has clusters only if they cut the loss to this share, and by so much more. It has
few even then, since many would leave no gap in which a row could be atypical."""


def candidates(validation: CrossValidation, seed: int) -> list[Candidate]:
    """In each basis, the best linear shape and then the best of any; then mixtures."""
    found: list[Candidate] = []
    plain: list[Candidate] = []
    if numbers := validation.numbers:
        for basis in dict.fromkeys([numbers.plain(), numbers.powered(0.0)]):
            plain.append(_single(FoldedBasis(validation, basis), found, found[-2:]))
    best = _best(plain) if plain else None
    if (levels := indicators(validation.sample, validation.categories)).columns:
        basis = best.search.folded.basis.join(levels) if best else levels
        mixed = _single(FoldedBasis(validation, basis), found, [])
        best = mixed if best is None or better(mixed.loss, best.loss) else best
    if best and best.search.folded.full:
        found += _mixtures(best, seed)
    # Where one shape wins twice it is the same object, and counts once.
    return list({id(candidate): candidate for candidate in found}.values())


def _best(candidates: list[Candidate]) -> Candidate:
    """The earliest, and so simplest, of those that no later one clearly beats."""
    best = candidates[0]
    for other in candidates[1:]:
        best = other if better(other.loss, best.loss) else best
    return best


def _single(folded: FoldedBasis, found: list[Candidate], hints: list[Candidate]) -> Candidate:
    """Add to `found` the best linear shape and the best of any shape; return the second."""
    search = ShapeSearch(folded, np.ones(len(folded.validation.sizes), np.int64))
    starts = [
        Shape(np.inf, shrinkage, LADDERS["ridge"][0], np.inf) for shrinkage in _SHRINKAGE_STARTS
    ]
    linear = search.climb(
        [hints[0].shape] if hints else starts, ("shrinkage", "ridge", "threshold")
    )
    threshold = 0.0 if folded.full else linear.shape.threshold
    starts = [
        linear.shape._replace(prior_rows=n, dof=_DOF_START, threshold=threshold)
        for n in _PRIOR_ROWS_STARTS
    ]
    free = search.climb(
        [hints[1].shape] if hints else starts, ("shrinkage", "ridge", "dof", "prior_rows")
    )
    found += [linear, free]
    return free


def _mixtures(single: Candidate, seed: int) -> list[Candidate]:
    """Give each class more clusters until that has twice failed to help."""
    folded, last, found = single.search.folded, single, []
    best, misses = single, 0
    for count in _CLUSTERS:
        sizes = np.clip(folded.validation.sizes // _ROWS_A_CLUSTER, 1, count)
        work = sizes.sum() * folded.values.width**2
        if (
            misses == _MISSES
            or sizes.sum() < _MORE_CLUSTERS * last.search.sizes.sum()
            or work > _MOST_COVARIANCE_CELLS
        ):
            break
        start = last.shape._replace(prior_rows=min(last.shape.prior_rows, _CLUSTER_PRIOR_ROWS))
        last = ShapeSearch(folded, sizes, seed + count).climb([start], ("prior_rows", "ridge"))
        found.append(last)
        misses = 0 if last.loss < (1 - _CLUSTER_GAIN) * best.loss else misses + 1
        best = _best([best, last])
    return found


def describing(
    validation: CrossValidation, numbers: Numbers, found: list[Candidate]
) -> ShapeSearch:
    """The basis and clusters of the model's picture of the numeric columns."""
    basis = numbers.powered(_BADLY_SKEWED)
    singles = [candidate for candidate in found if candidate.search.sizes.max() == 1]
    best, ones = _best(found), singles[0].search.sizes
    clustered = best.loss < _CLEARLY_CLUSTERED * _best(singles).loss - _CLEAR_LOSS
    same = [single.search for single in singles if single.search.folded.basis == basis]
    if same and not clustered:
        return same[0]
    folded = same[0].folded if same else FoldedBasis(validation, basis)
    sizes = np.minimum(best.search.sizes, _DESCRIBING_CLUSTERS)
    return ShapeSearch(folded, sizes if clustered and folded.full else ones)
