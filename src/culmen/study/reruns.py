"""A study's rows as single cases, and its whole procedure run again on some of their labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from culmen.families.recipe import Recipe
from culmen.fitting.borrowing.rule import Table
from culmen.fitting.groups import split
from culmen.fitting.sample import sample_size
from culmen.study.borrowing import refitted_groups
from culmen.study.folds import Design
from culmen.study.held_out import refitted
from culmen.study.selection import Search
from culmen.study.units import Units, cases, with_subjects
from culmen.tables.batch import Batch, compact, widened
from culmen.tables.folds import shuffled_units
from culmen.tables.grouping import group_codes
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.sampling import Draw, restored

if TYPE_CHECKING:
    from culmen.study.result import Study

_SEASONS = 5
"""So few units, each of several classes, are seasons or sites, and their rows count singly."""


class Cases(NamedTuple):
    """The rows that a study scored, or a sample of them. A frequency has become so many rows."""

    batch: Batch
    rows: np.ndarray
    """Where each is in the study."""
    units: Units | None
    groups: np.ndarray
    """A number for each one's value of `by`."""

    @staticmethod
    def of(study: Study) -> Cases:
        batch, most = study.batch.hide(~study.scored), sample_size(study.batch.values.width)
        rows = np.flatnonzero(study.scored)
        weights = batch.weights[rows] if len(batch.weights) else NO_WEIGHTS
        if are_counted(study):
            if weights.sum() > most:
                weights = np.random.default_rng(0).multinomial(most, weights / weights.sum())
            rows, weights = np.repeat(rows, weights.astype(np.intp)), NO_WEIGHTS
        elif len(rows) > most:
            rows = rows[Draw(most).rows(batch.codes[rows])]
            weights = restored(batch.row_weights[rows], batch.codes[rows], batch.class_weights())
        if study.borrowers and study.refitted:  # They learn from unlabelled rows too.
            idle = np.flatnonzero(study.batch.codes < 0)
            weights = np.append(weights, np.ones(len(idle))) if len(weights) else weights
            rows = np.append(rows, idle)
        batch, groups = replace(batch.take(rows), weights=weights), np.zeros(len(rows), np.intp)
        if study.by:
            groups = group_codes(batch.values, batch.schema, study.by)[0]
        return Cases(batch, rows, study.units and study.units.take(rows), groups)

    @property
    def labelled(self) -> Cases:
        return self.take(np.flatnonzero(self.batch.codes >= 0))

    @property
    def unweighted(self) -> Cases:
        return self._replace(batch=replace(self.batch, weights=NO_WEIGHTS))

    @property
    def independent(self) -> Batch:
        """For a classical test: with no weights, and each subject's first row of a class."""
        found = self.labelled.unweighted
        if (units := found.units) is not None and (
            cases(found.batch, units) is not None or len(np.unique(units.codes)) > _SEASONS
        ):
            pairs = units.codes * np.int64(len(found.batch.classes)) + found.batch.codes
            found = found.take(np.sort(np.unique(pairs, return_index=True)[1]))
        return compact(found.batch)[0]

    def take(self, at: np.ndarray) -> Cases:
        units = self.units and self.units.take(at)
        return Cases(self.batch.take(at), self.rows[at], units, self.groups[at])

    @property
    def strata(self) -> np.ndarray:
        """A number for each pair of group and class."""
        pairs = self.groups * np.int64(len(self.batch.classes) + 1) + self.batch.codes
        return np.asarray(np.unique(pairs, return_inverse=True)[1])

    def rest(self, share: float, seed: int) -> np.ndarray:
        """The labelled rows that remain when each stratum gives `share` of its units, or two."""
        rows = np.flatnonzero(self.batch.codes >= 0)
        units = None if self.units is None else self.units.codes[rows]
        owner, kinds, order = shuffled_units(self.strata[rows], units, seed)
        if self.units is not None and cases(self.batch, self.units) is None:
            # Such units as seasons hold every class, and are one stratum.
            kinds, order = 0 * kinds, np.random.default_rng(seed).permutation(len(kinds))
        sizes, place = np.bincount(kinds), np.empty(len(kinds))
        place[order] = np.arange(len(kinds)) - (np.cumsum(sizes) - sizes)[kinds[order]]
        given = np.maximum(np.round(share * sizes), np.clip(sizes - 1, 1, 2))
        return np.asarray(rows[(place >= given[kinds])[owner]])


def are_counted(study: Study) -> bool:
    """Whether the weights count separate cases, as in a table of frequencies."""
    return study.frequencies and study.units is None and len(study.batch.weights) > 0


def rerun(study: Study, found: Cases, rows: np.ndarray) -> Callable[[Batch], np.ndarray]:
    """Choose, tune and fit without the labels of `rows`.

    The result gives the probabilities of those rows, or of a changed copy of them.
    """
    train = with_subjects(found.batch.hide(rows), found.units)
    if not study.by:
        return _single(study, train, found.units)
    if (shared := getattr(study.fitted, "shared", None)) is not None:
        table = Table.of(with_subjects(found.batch, found.units), study.by)
        priors = shared.priors_of(table.batch.classes)
        design = Design(priors, False, found.units, shared.recipe.random_state, study.n_jobs)
        score = refitted_groups(table, table.batch.hide(rows), rows, shared.recipe, design)
        return lambda tested: widened(score(tested), table.batch.classes, train.classes)
    groups = []
    for key, places, group in split(train, study.by):
        assert key is not None and places is not None
        if group.classes and len(mine := np.flatnonzero(np.isin(rows, places))):
            units = found.units and found.units.take(places)
            groups.append((mine, group.classes, _single(study.parts[key], group, units)))

    def by_group(tested: Batch) -> np.ndarray:
        out = np.zeros((len(rows), len(train.classes)))
        for mine, classes, score in groups:
            out[mine] = widened(score(tested.take(mine)), classes, train.classes)
        return out

    return by_group


def _single(study: Study, train: Batch, units: Units | None) -> Callable[[Batch], np.ndarray]:
    model = study.fitted.members[None]
    priors = model.priors_of(train.classes)
    design = Design(priors, False, units, model.recipe.random_state, study.n_jobs)
    if study.selection and np.count_nonzero(train.class_weights()) > 1:
        train = train.select(search_of(study, train, model.recipe, design).choose(train))
    return refitted(train, model.recipe, design)


def search_of(study: Study, batch: Batch, recipe: Recipe, design: Design) -> Search:
    """The choice of columns that a study, or each of its groups, made."""
    selection = next(part.selection for part in (study, *study.parts.values()) if part.selection)
    return Search(batch, recipe, design, selection.size, nested=True)
