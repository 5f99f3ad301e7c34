"""Finding a few good shapes for the classes' densities, on held-out rows."""

from __future__ import annotations

import numpy as np

from culmen.families.normal import clusters
from culmen.families.normal.imputation import WIDE
from culmen.families.normal.regularised import LADDERS, Shape
from culmen.tuning.bases import Numbers, indicators
from culmen.tuning.densities.shapes import Candidate, FoldedBasis, ShapeSearch
from culmen.tuning.validation import FOLDS, CrossValidation

_SHRINKAGE_STARTS, _PRIOR_ROWS_STARTS, _DOF_START = (0.003, 0.2), (np.inf, 100.0, 10.0), 12.0
"""Where the climbs begin: on rungs of `LADDERS` far enough apart for one to be near the top."""
_THRESHOLD_START = 6.0
"""In a wide table, one climb begins from the idea that few columns matter."""

_DEPTHS = (2, 4, 5, 6, 7)
"""How often each class is cut in two, in successive tries."""
_MORE_CLUSTERS = 1.3
"""A try must have so many times the last one's clusters, which small classes may not allow."""
_CLUSTER_GAIN, _MISSES = 0.01, 2
"""The share of the loss that more clusters must save, and how often in a row they may fail to."""
_CLUSTER_PRIOR_ROWS = 100.0
"""The most to begin with. Clusters that share one covariance seldom show what they are worth."""
_ROWS_A_DOF, _FEWEST_DOF = 200, 5.0
"""Clusters get heavy tails, unless the rows are many: a new row often falls between them."""
_MOST_COVARIANCE_CELLS = 440_000
"""Clusters x columns x columns. They take about 3 bytes each in the file."""
_BADLY_SKEWED = 0.1
"""The gain in log likelihood a row for which the picture takes transforms: one can hide a slip."""
_CLEARLY_CLUSTERED, _CLEAR_LOSS, _DESCRIBING_DEPTH = 0.7, 5.0, 3
"""The picture has clusters only if they cut the loss to this share, and by so much more. It has
few even then, since many would leave no gap in which a row could be atypical."""
_SKEWED_SHARE = 0.1
"""Among very many columns, the share that must be skewed for transforms to be worth a search."""


def candidates(validation: CrossValidation) -> list[Candidate]:
    """In each basis, the best linear shape and then the best of any; then mixtures."""
    found: list[Candidate] = []
    plain: list[Candidate] = []
    if numbers := validation.numbers:
        bases = list(dict.fromkeys([numbers.plain(), numbers.powered(0.0)]))
        if len(numbers.columns) > WIDE and bases[-1].skewed < _SKEWED_SHARE * len(numbers.columns):
            del bases[1:]
        for basis in bases:
            plain.append(_single(FoldedBasis(validation, basis), found, found[-2:]))
    best = _best(plain) if plain else None
    if (levels := indicators(validation.sample, validation.categories)).columns:
        basis = best.search.folded.basis.join(levels) if best else levels
        mixed = _single(FoldedBasis(validation, basis), found, [])
        best = mixed if best is None or validation.better(mixed.loss, best.loss) else best
    if best and best.search.folded.values.width > WIDE:
        # Each basis would cost megabytes, and they say much the same.
        found = [other for other in found if other.search is best.search]
    if best and best.search.folded.layout == "apart":
        found += _mixtures(best)
    # A shape that wins twice counts once.
    return list({(candidate.search, candidate.shape): candidate for candidate in found}.values())


def _best(candidates: list[Candidate]) -> Candidate:
    """The earliest, and so simplest, of those that no later one clearly beats."""
    best = candidates[0]
    for other in candidates[1:]:
        best = other if best.search.folded.validation.better(other.loss, best.loss) else best
    return best


def _single(folded: FoldedBasis, found: list[Candidate], hints: list[Candidate]) -> Candidate:
    """Add to `found` the best linear shape and the best of any shape; return the second.

    Classes that must share their correlations may have variances of their own instead. That shape
    does not include the linear one, so then the better of the two is returned.
    """
    search = ShapeSearch(folded)
    starts = [
        Shape(np.inf, shrinkage, LADDERS["ridge"][0], np.inf) for shrinkage in _SHRINKAGE_STARTS
    ]
    if folded.validation.is_wide:
        starts.reverse()
        starts.append(starts[0]._replace(shrinkage=1.0, threshold=_THRESHOLD_START))
    linear = search.climb(
        [hints[0].shape] if hints else starts, ("shrinkage", "ridge", "threshold")
    )
    start, settings = (
        linear.shape._replace(threshold=0.0),
        ("shrinkage", "ridge", "dof", "prior_rows"),
    )
    if folded.layout != "apart":
        start, settings = linear.shape._replace(shrinkage=1.0), ("threshold", *settings[1:])
    starts = [start._replace(prior_rows=n, dof=_DOF_START) for n in _PRIOR_ROWS_STARTS]
    free = search.climb([hints[1].shape] if hints else starts, settings)
    found += [linear, free]
    return free if folded.layout == "apart" else _best([linear, free])


def _mixtures(single: Candidate) -> list[Candidate]:
    """Give each class more clusters until that has twice failed to help."""
    folded, last, found = single.search.folded, single, []
    best, misses = single, 0
    lightest = max(folded.validation.count / _ROWS_A_DOF, _FEWEST_DOF)
    most_dof = max(dof for dof in LADDERS["dof"] if dof <= lightest)
    for depth in _DEPTHS:
        if misses == _MISSES:
            break
        classes = len(folded.validation.sizes)
        count = clusters.edges(folded.hierarchies[0].at(depth)[0], classes)[-1]
        # The whole sample has the rows for more clusters than a fold has.
        cells = min(classes * 2**depth, count * FOLDS / (FOLDS - 1)) * folded.values.width**2
        if (
            count < _MORE_CLUSTERS * last.search.parts(0).edges[-1]
            or cells * folded.validation.passes > _MOST_COVARIANCE_CELLS
        ):
            break
        start = last.shape._replace(prior_rows=min(last.shape.prior_rows, _CLUSTER_PRIOR_ROWS))
        last = ShapeSearch(folded, depth).climb(
            [start._replace(dof=min(start.dof, most_dof))], ("prior_rows", "ridge")
        )
        found.append(last)
        misses = 0 if last.loss < (1 - _CLUSTER_GAIN) * best.loss else misses + 1
        best = _best([best, last])
    return found


def describing(numbers: Numbers, found: list[Candidate]) -> ShapeSearch:
    """The basis and clusters of the model's picture. The numeric columns come first in it."""
    singles, best = [candidate for candidate in found if not candidate.search.depth], _best(found)
    clustered = best.loss < _CLEARLY_CLUSTERED * _best(singles).loss - _CLEAR_LOSS
    if clustered and best.search.folded.basis.columns[: len(numbers.columns)] == numbers.columns:
        return ShapeSearch(best.search.folded, min(best.search.depth, _DESCRIBING_DEPTH))
    basis = numbers.powered(0.0) if numbers.powered(_BADLY_SKEWED).skewed else numbers.plain()
    return next((c.search for c in singles if c.search.folded.basis is basis), singles[0].search)
