"""What the independent and the correlated normal families share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.families.base import BadCell, expect, named, ratio
from culmen.families.density import Linear, not_linear
from culmen.families.summary import Context
from culmen.kernels.reshape import FARTHEST
from culmen.tables.schema import Record

LARGEST, SMALLEST = 1e140, 1e-140
"""The limits of a training value, and of a column's range, within which squares are safe."""


class Tails(Record, frozen=True):
    """Student-t in place of the normal, with squared scale `stretch` times the (co)variance."""

    dof: np.ndarray
    stretch: np.ndarray

    def check(self, shape: tuple[int, ...]) -> None:
        expect("dof", self.dof, shape, SMALLEST)
        expect("stretch", self.stretch, shape, SMALLEST)


class SamplingError(Record, frozen=True):
    """How far the estimates may be from the truth, which widens typicality.

    A new member's squared distance, over `inflation`, is Hotelling's T² on `df` degrees.
    """

    df: np.ndarray
    inflation: np.ndarray

    def check(self, shape: tuple[int, ...]) -> None:
        expect("df", self.df, shape, 0.0, strict=True)
        expect("inflation", self.inflation, shape, 0.0, strict=True)


def check_parts(
    mean: np.ndarray, tails: Tails | None, doubt: SamplingError | None, shape: tuple[int, ...]
) -> None:
    if abs(mean).max() > LARGEST:
        raise ValueError("`mean` holds a number that is too large")
    for part in (tails, doubt):
        if part is not None:
            part.check(shape)


def log_constant(dof: np.ndarray | None, dimensions: np.ndarray | float) -> np.ndarray:
    """The log density at the centre of a standard normal (`dof` None) or Student-t."""
    if dof is None:
        return np.asarray(-0.5 * np.log(2 * np.pi) * dimensions)
    from scipy.special import betaln, gammaln

    # The beta function keeps its digits where two gamma functions of a large dof would cancel.
    half = np.maximum(dimensions, 1.0) / 2
    constant = gammaln(half) - betaln(dof / 2, half) - half * np.log(np.pi * dof)
    return np.where(np.asarray(dimensions) > 0, constant, 0.0)


def tail_chance(distance: np.ndarray, dimensions: np.ndarray, tails: Tails | None) -> np.ndarray:
    """The chance of so large a squared distance (classes, rows), under a normal or a Student-t."""
    from scipy.special import chdtrc, fdtrc

    q = np.maximum(dimensions, 1)
    if tails is None:
        return np.asarray(chdtrc(q, distance))
    return np.asarray(fdtrc(q, tails.dof[:, None], distance / (tails.stretch[:, None] * q)))


def with_tails(
    noise: np.ndarray, tails: Tails | None, c: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows of normal noise as rows of class `c`'s Student-t, if it has one."""
    if tails is None:
        return noise
    dof = tails.dof[c]
    return np.asarray(noise * np.sqrt(tails.stretch[c] * dof / rng.chisquare(dof, (len(noise), 1))))


def squared_distances(points: np.ndarray) -> np.ndarray:
    return np.array([((points - point) ** 2).sum(axis=1) for point in points])


def beyond_chance(
    spreads: np.ndarray, parameters: int, freedom: tuple[np.ndarray, int] | None, c: int
) -> np.ndarray:
    """What differences in spread add to each class's distance from class `c`, less their noise.

    For normal classes the noise is `parameters` over the dof. Real tails multiply it.
    """
    if freedom is None:
        return spreads
    dof = np.maximum(np.minimum(freedom[0], freedom[0][c]) - freedom[1] + 1, 1.0)
    return np.asarray(np.maximum(spreads - 8 * parameters / dof, 0.0))


def held_in(rows: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Rows with no value so far out that its square overflows. Infinity is refused."""
    if np.isinf(rows).any():
        raise BadCell
    reach = FARTHEST * np.sqrt(variance.min(axis=0))
    return np.asarray(np.clip(rows, mean.min(axis=0) - reach, mean.max(axis=0) + reach))


def check_range(bounds: np.ndarray, sums: np.ndarray) -> None:
    """Refuse values, or weights, so large that sums of squares overflow now or in a merge."""
    if bounds[0].min() < -LARGEST or bounds[1].max() > LARGEST or not np.isfinite(sums).all():
        raise BadCell


def check_moments(weight: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> None:
    """Refuse moments from a model file that no table could have had."""
    if max(abs(mean).max(), weight.max()) > LARGEST or abs(squares).max() > 1e305:
        raise ValueError("a summary holds a number that it cannot have")


def merged_mean(
    weights: tuple[np.ndarray, np.ndarray], means: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of two parts, and the vector whose square adds to their centred squares."""
    share, step = ratio(weights[1], weights[0] + weights[1]), means[1] - means[0]
    return means[0] + step * share, step * np.sqrt(weights[0] * share)


def merged_bounds(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


def varying(bounds: np.ndarray, context: Context, notes: list[str]) -> np.ndarray:
    """The columns whose values differ by more than rounding; the others get a note."""
    low, high = bounds / 4
    differs = high - low > 1e-15 * np.maximum(abs(low), abs(high))
    if (tiny := differs & (high - low < SMALLEST / 4)).any():
        shown = named(context.names, tiny)
        raise DataError(f"The values of {shown} are too small to work with. Change the unit.")
    if not differs.all():
        for left_out, why in [(~differs & (low <= high), "never varies"), (low > high, "is empty")]:
            if left_out.any():
                notes.append(f"Left out, since it {why}: {named(context.names, left_out)}.")
    return np.flatnonzero(differs)


def has_spread(squares: np.ndarray, weight: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Whether centred squares are more than the rounding of the values."""
    return np.asarray(np.sqrt(np.maximum(squares, 0.0)) > 2.5e-16 * np.sqrt(weight) * abs(mean))


def divisor(weight: np.ndarray, means: np.ndarray | float) -> np.ndarray:
    """Degrees of freedom after fitting `means`. Fractional weights too light for that pay none."""
    return np.where(weight - means >= 0.999, weight - means, weight)


def reference_variance(
    variance: np.ndarray, seen: np.ndarray, mean: np.ndarray, names: Sequence[str], notes: list[str]
) -> np.ndarray:
    """The spread that each column lends to classes with too little of their own.

    It is the lower median of the variances that exist, so one wild cell cannot move it. A column
    that is constant within every class puts the nearest two of them six deviations apart.
    """
    for least in (2, 4) if len(variance) == len(seen) else ():
        # The variance of a handful of values may be anything, so it counts only for want of better.
        better = variance * (seen > least)
        variance = np.where(better.any(axis=0), better, variance)
    ordered = np.sort(np.where(variance > 0, variance, np.inf), axis=0)
    middle = np.maximum((variance > 0).sum(axis=0) - 1, 0) // 2
    reference = ordered[middle, np.arange(variance.shape[1])]
    flat = np.flatnonzero(np.isinf(reference))
    for j in flat:
        steps = np.diff(np.unique(mean[seen[:, j] > 0, j]))
        step = steps.min() if len(steps) else 1.0
        # Single rows differ by chance, so they set no class apart.
        reference[j] = (step / 6) ** 2 if seen[:, j].max() > 1 else max(steps.sum(), step) ** 2 / 2
    leaks = flat[seen[:, flat].max(axis=0, initial=0) > 2]
    if len(leaks):
        notes.append(
            f"Constant within each class, and so a possible leak of the answer: "
            f"{named(names, leaks)}. It is used; leave it out if new rows will not have it."
        )
    return np.asarray(np.maximum(reference, 1e-300))


def stand_in_means(seen: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Means, with the overall one where a class never had the column measured."""
    if seen.all():
        return mean
    return np.where(seen > 0, mean, (ratio(seen, seen.sum(axis=0)) * mean).sum(axis=0))


BORROWED = "Spread was borrowed"
"""How such a note begins."""


def note_borrowing(classes: np.ndarray, why: str, context: Context, notes: list[str]) -> None:
    if classes.any():
        notes.append(f"{BORROWED} for class {named(context.classes, classes)}: {why}.")


def require_linear(spreads: np.ndarray, tails: Tails | None) -> None:
    if (spreads != spreads[0]).any():
        raise not_linear("here the classes' spreads differ")
    if tails is not None:
        raise DataError(
            "Student-t tails make the log odds curve, so there is no equation. Fit a "
            "LinearDiscriminant (--model linear) with the estimate 'unbiased', or export as SQL."
        )


def discriminant(mean: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]) -> Linear:
    """Fisher's linear scores, where `solve` multiplies rows by the inverse of the covariance."""
    centre = np.median(mean, axis=0)
    apart = mean - centre
    slopes = solve(apart)
    return Linear(-(slopes * (centre + apart / 2)).sum(axis=1), slopes)


class Deviations(NamedTuple):
    """How far rows lie from their own class, as Hotelling's T² needs it."""

    square: np.ndarray
    dimensions: np.ndarray
    df: np.ndarray
    inflation: np.ndarray
    tests: int
    """How many such figures each row's is the largest of."""
