"""Choosing the default model's sources of evidence, and their weights, on held-out rows.

No single shape is picked, since on a small table that choice is mostly noise. A few good ones are
found, and one ridge regression of the true class on their held-out log likelihoods weighs them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from culmen.families.normal.regularised import Shape
from culmen.families.registry import CATEGORICAL, NORMAL
from culmen.tuning.guard import Reach, fit_reach
from culmen.tuning.histograms import Histograms, weigh_histograms
from culmen.tuning.judge import Judge
from culmen.tuning.trials import Bench, Result, Trial, better
from culmen.tuning.views import NO_VIEW, Numbers, indicators

_ROWS_A_CLUSTER = 5
_CLUSTERS = (2, 6, 18, 54)
_MOST_COVARIANCE_CELLS = 400_000


class Choice(NamedTuple):
    """What the search settled on."""

    densities: list[tuple[Result, float]]
    """With their weights, the strongest evidence first."""
    histograms: Histograms | None
    offset: np.ndarray
    guard: tuple[Trial, Reach] | None


def search(judge: Judge, seed: int) -> Choice:
    sample, schema = judge.sample, judge.sample.schema
    cells = sample.values.dense()
    varies = np.fmax.reduce(cells, axis=0) > np.fmin.reduce(cells, axis=0)
    numeric, categories = (
        tuple(j for j in family.columns(schema) if varies[j]) for family in (NORMAL, CATEGORICAL)
    )
    numbers = Numbers(sample, numeric) if numeric else None
    found: list[Result] = []
    plain: list[Result] = []
    if numbers:
        for view in dict.fromkeys([numbers.plain(), numbers.powered(0.0)]):
            plain.append(_single(Bench(judge, view), found, found[-2:]))
    best = _best(plain) if plain else None
    if (levels := indicators(sample, categories)).columns:
        view = best.trial.bench.view.join(levels) if best else levels
        mixed = _single(Bench(judge, view), found, [])
        best = mixed if best is None or better(mixed.loss, best.loss) else best
    if best and best.trial.bench.full:
        found += _mixtures(best, seed)
    histograms = None
    if len(numeric) + len(categories) > 0 and len(numeric) <= 256:
        bins = int(np.clip(round(1.5 * (judge.count / len(judge.sizes)) ** (1 / 3)), 3, 24))
        histograms = weigh_histograms(
            judge, categories, numbers.binned(bins) if numbers else NO_VIEW
        )
    guard = _guard(judge, numbers, found) if numbers else None
    return _weighed(judge, list({id(own): own for own in found}.values()), histograms, guard)


def _best(results: list[Result]) -> Result:
    """The earliest, and so simplest, of those that no later one clearly beats."""
    best = results[0]
    for other in results[1:]:
        best = other if better(other.loss, best.loss) else best
    return best


def _single(bench: Bench, found: list[Result], hints: list[Result]) -> Result:
    """Add to `found` the best linear shape and the best of any shape; return the second."""
    trial = Trial(bench, np.ones(len(bench.judge.sizes), np.int64))
    starts = [Shape(np.inf, shrinkage, 1e-7, np.inf) for shrinkage in (0.003, 0.2)]
    linear = trial.climb([hints[0].shape] if hints else starts, ("shrinkage", "ridge", "sceptic"))
    sceptic = 0.0 if bench.full else linear.shape.sceptic
    starts = [
        linear.shape._replace(pretend=n, dof=12.0, sceptic=sceptic) for n in (np.inf, 100.0, 10.0)
    ]
    free = trial.climb(
        [hints[1].shape] if hints else starts, ("shrinkage", "ridge", "dof", "pretend")
    )
    found += [linear, free]
    return free


def _mixtures(single: Result, seed: int) -> list[Result]:
    """Give each class more clusters until that has twice failed to help."""
    bench, last, found = single.trial.bench, single, []
    best, misses = single, 0
    for count in _CLUSTERS:
        sizes = np.clip(bench.judge.sizes // _ROWS_A_CLUSTER, 1, count)
        work = sizes.sum() * bench.values.width**2
        if (
            misses == 2
            or sizes.sum() < 1.3 * last.trial.sizes.sum()
            or work > _MOST_COVARIANCE_CELLS
        ):
            break
        start = last.shape._replace(pretend=min(last.shape.pretend, 100.0))
        last = Trial(bench, sizes, seed + count).climb([start], ("pretend", "ridge"))
        found.append(last)
        misses = 0 if last.loss < 0.99 * best.loss else misses + 1
        best = _best([best, last])
    return found


def _guard(judge: Judge, numbers: Numbers, found: list[Result]) -> tuple[Trial, Reach]:
    """Columns are transformed only if they need it badly, since a transform can hide a slip."""
    view = numbers.powered(0.1)
    singles = [own for own in found if own.trial.sizes.max() == 1]
    best, ones = _best(found), singles[0].trial.sizes
    sizes = np.minimum(best.trial.sizes, 8) if best.loss < 0.7 * _best(singles).loss - 5 else ones
    same = [own.trial for own in singles if own.trial.bench.view == view]
    bench = same[0].bench if same else Bench(judge, view)
    trial = same[0] if same and sizes is ones else Trial(bench, sizes if bench.full else ones)
    return trial, fit_reach(trial)


def _weighed(
    judge: Judge,
    found: list[Result],
    histograms: tuple[Histograms, np.ndarray] | None,
    guard: tuple[Trial, Reach] | None,
) -> Choice:
    classes = len(judge.sizes)
    scores = [own.scores() for own in found] + ([histograms[1]] if histograms else [])
    if not scores:
        return Choice([], None, np.zeros(classes), guard)
    count, margins = len(scores), np.array([judge.margin(own) for own in scores])
    if classes <= 32:
        scores += [judge.relative(np.outer(row, np.ones(judge.count))) for row in np.eye(classes)]
    free = len(scores) - count
    # A source that deals in large margins is held back more: its errors are rare, but ruinous.
    # More so on a handful of rows, where a clean record may well be luck.
    caution = 0.15 + 100 / max(judge.judged, 1) ** 2
    ridge = np.append(3.0 + caution * margins**2, np.full(free, 2.0))
    floor = np.append(np.zeros(count), np.full(free, -np.inf))
    if found and judge.judged < 8:
        # Too few rows to judge, so trust the heavy-tailed density a little. Chance alone gives it
        # margins that grow with the columns.
        floor[1] = 1 / ((1 + judge.judged) * found[1].trial.bench.values.width)
        ridge *= (8 / max(judge.judged, 1)) ** 2  # And a run of so few right calls is often luck.
    start = np.maximum(np.append(1 / (count * (1 + margins)), np.zeros(free)), floor)
    stack = np.array(scores)
    del scores
    weights = judge.weigh(stack, np.diag(ridge), start, 1e-3, floor=floor)[0]
    # Sources that add little are not worth their time and their room in the file.
    say = weights[:count] * margins
    ridge[:count][(say < 0.06 * say.sum()) & (floor[:count] == 0)] = 1e30
    weights = judge.weigh(stack, np.diag(ridge), weights * (ridge < 1e30), floor=floor)[0]
    weights[ridge == 1e30] = 0.0
    order = np.argsort(-np.round(weights[: len(found)] * margins[: len(found)], 6), kind="stable")
    densities = [(found[i], float(weights[i])) for i in order if weights[i] > 0]
    kept = None
    if histograms and weights[count - 1] > 0:
        kept = histograms[0]._replace(evidence=histograms[0].evidence * weights[count - 1])
    return Choice(densities, kept, weights[count:] if free else np.zeros(classes), guard)
