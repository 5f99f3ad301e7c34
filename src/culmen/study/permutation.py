"""Whether shuffled labels would do as well: a permutation test against chance.

The statistic is the mean rank of each row's held-out probability of its own class, which is the
AUC but for scale, and so is not fooled by uneven classes. Any statistic gives an exact test if the
shuffled labels go through the same steps as the real ones, so a quick model may stand in.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from culmen.families.base import ratio
from culmen.families.recipe import Recipe
from culmen.families.registry import NORMAL, composition_columns
from culmen.fitting.groups import features_of
from culmen.model.recipe import set_priors
from culmen.study.folds import Design, several_units
from culmen.study.held_out import LEAVE_ONE_OUT, held_out
from culmen.study.reruns import Cases, rerun, search_of
from culmen.tables.batch import Batch, compact, members
from culmen.tables.values import Columns
from culmen.text.words import each_with_groups

if TYPE_CHECKING:
    from culmen.study.result import Study

SHUFFLES, FEWER = 199, 99
"""The second is for where each takes several fits."""
_CELLS, _PRODUCTS = 50_000, 10_000_000
"""Rows x (columns + classes), and rows x columns² x classes, of a table that is fitted so often."""
_TEXT_CELLS = 100
"""A fit to text costs about so many times one to numbers."""
_CLEAR = 3.0
"""Standard errors by which a model's AUC must pass chance, to overrule a stand-in."""


class Permutation(float):
    """The p-value: how often shuffled labels were told apart as well as the real ones."""

    statistics: np.ndarray
    """That of the real labels, and then that of each shuffle."""
    method: str

    def __new__(cls, statistics: np.ndarray, method: str) -> Self:
        self = super().__new__(cls, np.mean(statistics >= statistics[0] - 1e-13))
        self.statistics, self.method = statistics, method
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.statistics, self.method)

    @property
    def p_value(self) -> float:
        return float(self)

    @property
    def permutations(self) -> int:
        return len(self.statistics) - 1

    def to_dict(self) -> dict[str, Any]:
        return {"p_value": self.p_value, "permutations": self.permutations, "method": self.method}


def permutation_test(study: Study) -> Permutation:
    if study.tests_groups_apart:
        return _of_parts(study)
    found = study.cases.labelled.unweighted
    if not study.refitted or np.count_nonzero(study.scores.counts) < 2:
        how = "against the model's probabilities"
        return _fixed(study, found, study.probabilities[found.rows], how)
    batch = found.batch
    rows, width, classes = batch.values.count, batch.values.width, len(batch.classes)
    joint = _stand_in(study, batch).kind != "naive"
    cells, products = rows * (width + classes), joint * max(rows, width) * width**2 * classes
    cells *= _TEXT_CELLS if batch.schema.texts else 1
    # Pooling would test a shared rule, which separate groups do not have.
    if cells <= _CELLS and products <= _PRODUCTS and (study.borrowers or not study.by):
        test = _refitting(study, found)
        stood_in = study.by or study.fitted.recipe.kind == "auto"
        belied = study.auc_lead > _CLEAR if test > 0.01 else study.auc_lead <= 0
        if not (stood_in and belied):
            return test
    if not len(tested := study.cases.rest(0.5, 0)):
        return _refitting(study, found)
    how = "in half of the rows, against a fit to the other half"
    half = study.cases.take(tested)
    return _fixed(study, half, rerun(study, study.cases, tested)(half.batch), how)


def _of_parts(study: Study) -> Permutation:
    tests = {name: part.permutation for name, part in study.parts.items()}
    count = min(len(test.statistics) for test in tests.values())
    total = sum(
        part.scores.total * tests[name].statistics[:count] for name, part in study.parts.items()
    )
    method = each_with_groups(study.by, {name: test.method for name, test in tests.items()})
    return Permutation(np.asarray(total) / study.scores.total, f"within each {study.by}, {method}")


def _stand_in(study: Study, batch: Batch) -> Recipe:
    recipe = study.fitted.recipe
    if recipe.kind == "auto":
        joint = batch.values.count > 3 * batch.values.width and not composition_columns(
            batch.schema
        )
        recipe = Recipe("linear" if joint else "naive")
    return set_priors(recipe, "uniform")


def _refitting(study: Study, found: Cases) -> Permutation:
    batch = compact(found.batch)[0]
    recipe = _stand_in(study, batch)
    if study.by:
        batch = _filled(features_of(batch, study.by), found.groups)
    elif recipe.kind != "naive":
        batch = _filled(batch, found.groups)
    priors, seed = np.full(len(batch.classes), 1 / len(batch.classes)), recipe.random_state
    units = found.units if several_units(batch, found.units) else None
    design, search = Design(priors, True, units, seed, 1), None
    if any(part.selection for part in (study, *study.parts.values())):
        search = search_of(study, batch, study.fitted.recipe, design)
    methods = []

    def statistic(codes: np.ndarray) -> float:
        rows = replace(batch, codes=codes)
        held = held_out(rows.select(search.choose(rows)) if search else rows, recipe, design)
        methods.append(held.method)
        return _mean_rank(_ranks(held.probabilities), codes)

    observed = statistic(batch.codes)
    count = SHUFFLES if methods[0].startswith(LEAVE_ONE_OUT) and not search else FEWER
    shuffle = _shuffler(study, found._replace(batch=batch))
    how = "the model" if recipe.kind == study.fitted.recipe.kind else f"a {recipe.kind} stand-in"
    how = f"with {how} {'selected, ' if search else ''}fitted and held out again each time"
    if study.by:
        how += ", on the groups centred and pooled"
    statistics = np.array([observed, *(statistic(shuffle()) for _ in range(count))])
    return Permutation(statistics, f"{_shuffled(study, found)}, {how}")


def _fixed(study: Study, found: Cases, probabilities: np.ndarray, how: str) -> Permutation:
    """For probabilities that owe nothing to these rows' labels."""
    ranks, shuffle = _ranks(probabilities), _shuffler(study, found)
    labels = [found.batch.codes, *(shuffle() for _ in range(SHUFFLES))]
    statistics = np.array([_mean_rank(ranks, codes) for codes in labels])
    return Permutation(statistics, f"{_shuffled(study, found)} {how}")


def _shuffled(study: Study, found: Cases) -> str:
    within = f" within each {study.by}" if study.by else ""
    return (
        f"labels were shuffled{within}{f', keeping to {found.units.name}' if found.units else ''}"
    )


def _filled(batch: Batch, groups: np.ndarray) -> Batch:
    """With numbers centred in each group and gaps filled, both without a look at the labels."""
    if not isinstance(batch.values, Columns):
        return batch
    cells, categories = batch.values.dense(), list(batch.schema.categories)
    for j in categories:
        known = cells[:, j] >= 0
        cells[~known, j] = np.bincount(cells[known, j].astype(np.intp), minlength=1).argmax()
    numeric = np.array(NORMAL.columns(batch.schema), np.intp)
    for rows in members(groups, groups.max() + 1):
        block = cells[np.ix_(rows, numeric)]
        means = ratio(np.nansum(block, axis=0), np.count_nonzero(block == block, axis=0))
        cells[np.ix_(rows, numeric)] = np.nan_to_num(block - means)
    return replace(batch, values=Columns.of_matrix(cells, batch.values.documents))


def _ranks(probabilities: np.ndarray) -> np.ndarray:
    """Each cell's place in its column, from 0 to 1. A trace of its value parts tied means."""
    out: np.ndarray = 1e-7 * probabilities
    for column, ranks in zip(probabilities.T, out.T, strict=True):
        ordered = np.sort(column)
        ends = np.searchsorted(ordered, column) + np.searchsorted(ordered, column, "right")
        ranks += ends / (2 * len(column))
    return out


def _mean_rank(ranks: np.ndarray, codes: np.ndarray) -> float:
    sums, sizes = np.bincount(codes, ranks[np.arange(len(codes)), codes]), np.bincount(codes)
    return float((sums[sizes > 0] / sizes[sizes > 0]).mean())


def _shuffler(study: Study, found: Cases) -> Callable[[], np.ndarray]:
    """Subjects of one class swap labels whole; the rows of any other swap among themselves.

    No label leaves its group.
    """
    codes, count = found.batch.codes, len(found.rows)
    units = np.arange(count) if found.units is None else found.units.codes
    units = np.unique(units * np.int64(found.groups.max() + 1) + found.groups, return_inverse=True)[
        1
    ]
    firsts = np.unique(units, return_index=True)[1]
    mixed = np.bincount(units, codes != codes[firsts][units])[units] > 0
    # One row bears the label of each whole subject, and labels move within a pool of bearers.
    bearers, bearer = np.unique(
        np.where(mixed, np.arange(count), firsts[units]), return_inverse=True
    )
    pools = np.where(mixed, -1 - units, found.groups)[bearers]
    places = np.argsort(pools, kind="stable")
    rng = np.random.default_rng(0 if study.rows is None else study.rows[0])

    def shuffle() -> np.ndarray:
        labels = np.empty(len(bearers), codes.dtype)
        labels[places] = codes[bearers[np.argsort(pools + rng.random(len(pools)))]]
        return np.asarray(labels[bearer])

    return shuffle
