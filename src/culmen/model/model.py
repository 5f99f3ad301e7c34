"""A fitted model, and Bayes' rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import field
from msgspec.structs import replace

from culmen.errors import CellError
from culmen.families.base import BadCell, fisher, new_scores
from culmen.families.recipe import Recipe
from culmen.families.registry import (
    AnySummary,
    composition_columns,
    continuous_columns,
    reads_sparse,
)
from culmen.kernels import bayes
from culmen.kernels.lanes import WIDTH
from culmen.kernels.threads import spans, spread
from culmen.model.calibration import Calibration
from culmen.model.components.blend import Blend
from culmen.model.contributions import contributions
from culmen.model.decide import decision_table, verdicts
from culmen.model.explain import BayesTable, explain
from culmen.model.extent import Extent
from culmen.model.faults import find_fault
from culmen.model.indicators import Indicators
from culmen.model.posterior import Draws
from culmen.model.reasons import reasons
from culmen.model.recipe import resolve_priors, set_priors
from culmen.model.size import Size
from culmen.model.summary import Summary
from culmen.model.term import Term, blank_columns
from culmen.model.transforms import UNCHANGED, Power
from culmen.tables.batch import widened
from culmen.tables.schema import Label, Record, Schema
from culmen.tables.values import NOT_GIVEN, Columns, SparseRows, Values, as_columns

if TYPE_CHECKING:
    import polars as pl

_CHUNK_SCORES, _CHUNK_CELLS = 1 << 17, 1 << 19


class Unmeasured(Record, frozen=True):
    """Columns that some classes never had measured."""

    columns: tuple[int, ...]
    classes: tuple[int, ...]


class Model(Record, frozen=True):
    """A class's score is its log prior plus the weighted log likelihood of every term."""

    recipe: Recipe
    schema: Schema
    classes: tuple[Label, ...]
    counts: np.ndarray
    """The weight of each class's training rows."""
    priors: np.ndarray
    terms: tuple[Term, ...]
    unmeasured: tuple[Unmeasured, ...] = ()
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and highest training value of each continuous column, typos aside."""
    account: str = ""
    """The model's shape in plain words."""
    notes: tuple[str, ...] = ()
    """What the user should know about the fit."""
    learned: dict[str, AnySummary] | None = None
    """The summaries behind a fixed model, from which it can go on learning."""
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The values between which a continuous column is possible in some class, if known."""
    indicators: Indicators = field(default_factory=dict)
    """The categories that a linear model takes as 0/1 columns."""
    cases: np.ndarray | None = None
    """The subjects in each class, if repeats or weights below 1 make them other than `counts`."""
    calibration: Calibration | None = None
    blend: Blend | None = None
    """What a default model's terms follow from. A file holds this in their place."""
    size: Size | None = None
    """For a group that borrows its rule. A file holds this in place of its terms."""
    weightless: tuple[Label, ...] = ()
    """Classes whose rows all weighed 0. An estimator lists them, as scikit-learn expects."""

    @cached_property
    def labels(self) -> np.ndarray:
        """`classes` as an array."""
        return np.array(self.classes)

    @property
    def by(self) -> None:
        """This and the next three are the interface that a `Grouped` has too."""
        return None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.schema.names

    @property
    def members(self) -> dict[str | None, Model]:
        """The model of each group."""
        return {None: self}

    def with_members(self, change: Callable[[Model], Model]) -> Model:
        return change(self)

    @cached_property
    def log_priors(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.priors))

    @cached_property
    def used(self) -> np.ndarray:
        """The columns that any term reads."""
        return np.unique(
            np.concatenate([np.empty(0, np.int64), *(t.widest.index for t in self.terms)])
        )

    @cached_property
    def telling(self) -> list[int]:
        return blank_columns(self.terms)

    @cached_property
    def _unguarded(self) -> np.ndarray:
        """Numeric columns in which no term would notice an infinity: binned, or of no weight."""
        rest = {j for term in self.terms for j in term.widest.columns}
        for term in self.terms:
            if term.weight and term.density.notices_infinity:
                inputs = zip(term.columns, term.transforms or repeat(UNCHANGED), strict=False)
                rest.difference_update(j for j, kind in inputs if isinstance(kind, Power))
        return np.array(sorted(rest.difference(self.schema.categories)), int)

    @property
    def summary(self) -> Summary | None:
        return None if self.learned is None else self.summary_of(self.learned)

    @property
    def cut_error(self) -> float:
        """The standard error that a group's uncertain size gives to all its log odds."""
        return self.size.cut_error if self.size else 0.0

    @property
    def case_counts(self) -> np.ndarray:
        """The independent cases behind each class."""
        return self.counts if self.cases is None else self.cases

    @property
    def plain(self) -> dict[str, AnySummary]:
        """Each family's summary of the training rows, if the model has kept them."""
        return self.blend.plain if self.blend else self.learned or {}

    @cached_property
    def observed(self) -> np.ndarray:
        """The weight of the training rows that had each (class, column) measured."""
        seen = np.repeat(self.counts[:, None], len(self.schema.names), axis=1)
        for family, block in self.plain.items():
            columns = list(self.schema.groups.get(family, ()))
            if (found := block.observed) is not None:  # type: ignore[attr-defined]
                seen[:, columns] = found[:, : len(columns)] / (
                    self.blend.scale if self.blend else 1
                )
        return seen

    def summary_of(self, blocks: dict[str, AnySummary]) -> Summary:
        """The summary that the model came from, given each family's part of it."""
        names = [self.schema.names[j] for j in continuous_columns(self.schema)]
        known = [
            (*self.ranges.get(name, (np.inf, -np.inf)), *self.limits.get(name, (-np.inf, np.inf)))
            for name in names
        ]
        extent = Extent(*np.array(known).T) if names else None
        counts, slack = self.counts, None
        if self.cases is not None and (self.cases > counts).any():
            slack = counts * np.maximum(1 - counts / np.maximum(self.cases, 1e-300), 0.0)
        return Summary(
            self.schema,
            self.classes,
            counts,
            blocks,
            self.indicators,
            None,
            extent,
            slack,
            None,
            self.calibration,
        )

    @property
    def is_given(self) -> bool:
        """Whether its parameters were stated, and not estimated from rows."""
        estimated = self.learned or self.ranges or self.schema.levels or self.recipe.kind == "auto"
        return not estimated and bool((self.counts == 1).all())

    @cached_property
    def limited(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns in use that have limits, with the floor and ceiling of each."""
        columns = [j for j in self.used.tolist() if self.schema.names[j] in self.limits]
        ends = np.array([self.limits[self.schema.names[j]] for j in columns]).reshape(-1, 2)
        return np.array(columns, np.int64), ends[:, 0], ends[:, 1]

    def impossible(self, values: Values) -> np.ndarray:
        """By (row, column of `limited`), whether the cell lies beyond the column's limits."""
        columns, floor, ceiling = self.limited
        if not len(columns):
            return np.empty((values.count, 0), bool)
        cells = values.select(columns).dense()
        return np.asarray((cells < floor) | (cells > ceiling))

    def priors_of(self, classes: Sequence[Label]) -> np.ndarray:
        """0 for a class that the model lacks."""
        return np.asarray(widened(self.priors[None], self.classes, classes)[0])

    def with_priors(self, priors: Any) -> Model:
        recipe = set_priors(self.recipe, priors)
        return replace(
            self, recipe=recipe, priors=resolve_priors(recipe, self.classes, self.counts)
        )

    def widened(self, whole: Schema) -> Model:
        """A model of some columns that takes rows of all, since unnamed columns go by position."""
        at = [whole.names.index(name) for name in self.schema.names]
        unmeasured = (replace(u, columns=tuple(at[j] for j in u.columns)) for u in self.unmeasured)
        return replace(
            self,
            schema=replace(whole, levels=whole.levels | self.schema.levels),
            terms=tuple(term.moved(at) for term in self.terms),
            unmeasured=tuple(unmeasured),
            learned=None,
            blend=None,
            size=None,
        )

    def posterior(
        self,
        values: Values,
        log: bool = False,
        n_jobs: int | None = None,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """The probability of each class, or its log, as (rows, classes)."""
        table = np.empty((values.count, len(self.classes))) if out is None else out

        def fill(part: Values, rows: slice) -> None:
            bayes.posterior(self.scores(part, True), self.log_priors, log, table[rows])

        self.by_chunk(values, fill, n_jobs)
        return table

    def intervals(self, values: Values, level: float, n_jobs: int | None = None) -> np.ndarray:
        """A credible interval for each probability, as (rows, classes, 2)."""
        return Draws.for_rows(self, level, values).intervals(values, n_jobs)

    def likeliest(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """The index of each row's most probable class."""
        out = np.empty(values.count, np.intp)

        def fill(part: Values, rows: slice) -> None:
            self.posterior(part, n_jobs=1).argmax(axis=1, out=out[rows])

        self.by_chunk(values, fill, n_jobs)
        return out

    def log_likelihood(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """The log likelihood of each row in each class, as (rows, classes)."""
        return self._table(values, lambda part: self.scores(part, False), n_jobs)

    def typicality(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """The chance that a true member lies at least this far out, as (rows, classes)."""
        return self._table(values, self._typicality, n_jobs)

    def decide(
        self, values: Values, certainty: float = 0.0, costs: Any = None, n_jobs: int | None = None
    ) -> pl.DataFrame:
        """decision, status, likeliest, probability, typicality and p_<class> for each row."""
        found = verdicts(self, values, certainty, n_jobs)
        return decision_table(self.classes, found, costs, self.priors > 0)

    def contributions(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        return contributions(self, values, n_jobs)

    def reasons(self, values: Values, count: int) -> np.ndarray:
        return reasons(self, values, count)

    def explain(self, row: Any) -> BayesTable:
        return explain(self, row)

    def _table(
        self, values: Values, compute: Callable[[Values], np.ndarray], n_jobs: int | None
    ) -> np.ndarray:
        out = np.empty((values.count, len(self.classes)))

        def fill(part: Values, rows: slice) -> None:
            out[rows] = compute(part)[:, : part.count].T

        self.by_chunk(values, fill, n_jobs)
        return out

    @cached_property
    def _chunk_rows(self) -> dict[bool, int]:
        """Rows in a chunk, by whether the table is sparse.

        Its scores should stay in cache, and a dense copy of it should be small.
        """
        parts = [term.density.component_count for term in self.terms]
        by_scores = max(_CHUNK_SCORES // max([len(self.classes), *parts]), 128)
        by_cells = min(by_scores, _CHUNK_CELLS // len(self.schema.names))
        sparse = by_scores if reads_sparse(self.schema) else by_cells
        # An odd number of strips keeps the classes' scores out of each other's cache sets.
        return {False: (by_cells // WIDTH | 1) * WIDTH, True: (sparse // WIDTH | 1) * WIDTH}

    def by_chunk(
        self, values: Values, fill: Callable[[Values, slice], None], n_jobs: int | None = None
    ) -> None:
        """Call `fill` on each chunk of rows, in parallel; name any cell that a kernel refuses."""
        if values.width != len(self.schema.names):
            raise ValueError("The values do not match the model's schema.")
        size = self._chunk_rows[sparse := isinstance(values, SparseRows)]
        if sparse and not reads_sparse(self.schema):
            fill = partial(_densely, fill)
        try:
            if 0 < values.count <= size:
                fill(values, slice(None))
            else:
                spread(
                    lambda s: fill(values.slice(*s), slice(*s)), spans(values.count, size), n_jobs
                )
        except (BadCell, CellError):
            raise find_fault(values, self.schema) from None

    def scores(self, values: Values, relative: bool) -> np.ndarray:
        """The log likelihoods of one chunk, laid out as a `Density` gives them.

        Columns that some classes never had measured come in last, group by group. For such a class
        the group's likelihood is the others' average, so the class's probability does not move.
        """
        if len(self._unguarded) and np.isinf(values.select(self._unguarded).dense()).any():
            raise BadCell
        if self.telling and not (measured := self.has_data(values)).all():
            # Nothing was measured in such a row, and its blanks say no more than that.
            values = Columns.of_matrix(
                np.where(measured[:, None], values.dense(), NOT_GIVEN), values.documents
            )
        if not self.unmeasured:
            return self._sum_terms(values, relative)
        later = [np.array(group.columns) for group in self.unmeasured]
        before = self._sum_terms(values.without(np.concatenate(later)), relative)
        before[:, values.count :] = 0.0
        scores = before.copy()
        for index, group in enumerate(self.unmeasured):
            rest = np.concatenate([np.empty(0, np.int64), *later[index + 1 :]])
            after = self._sum_terms(values.without(rest), relative)
            after[:, values.count :] = 0.0
            step, seeing = after - before, np.ones(len(scores), bool)
            seeing[list(group.classes)] = False
            # The floor keeps the average defined when every class that saw the columns has prior 0.
            odds = scores[seeing] + np.maximum(self.log_priors[seeing], -700.0)[:, None]
            odds -= odds.max(axis=0)
            average = np.logaddexp.reduce(odds + step[seeing]) - np.logaddexp.reduce(odds)
            step[~seeing] = average
            scores += step
            before = after
        return scores

    def _sum_terms(self, values: Values, relative: bool) -> np.ndarray:
        total = None
        for term in self.terms:
            if term.weight:
                scores = term.log_likelihood(values, relative)
                if term.weight != 1.0 or len(self.terms) > 1:
                    scores[:, values.count :] = 0.0
                    scores *= term.weight
                total = scores if total is None else np.add(total, scores, out=total)
        return (
            np.zeros_like(new_scores(len(self.classes), values.count)) if total is None else total
        )

    def has_data(self, values: Values) -> np.ndarray:
        """Which rows hold a value that the model uses. In a composition, 0 is no draw."""
        found = np.zeros(values.count, bool)
        for draws, columns in self._used_by_kind:
            part = values if len(columns) == values.width else values.select(columns)
            if draws:
                starts, _, numbers = part.csr()
                drawn = np.append(0, np.cumsum(numbers[starts[0] : starts[-1]] > 0))
                found |= np.diff(drawn[starts - starts[0]]) > 0
            else:
                # Most rows show a value in the first column, and need no second look.
                found |= ~np.isnan(part.select(np.zeros(1, np.int64)).dense()[:, 0])
                rest = np.flatnonzero(~found)
                found[rest] = ~np.isnan(part.dense(rest)).all(axis=1)
        return found

    @cached_property
    def _used_by_kind(self) -> list[tuple[bool, np.ndarray]]:
        draws = np.isin(self.used, composition_columns(self.schema))
        return [(kind, self.used[draws == kind]) for kind in (False, True) if (draws == kind).any()]

    def blind_columns(self, c: int) -> tuple[int, ...]:
        """The columns that class `c` never had measured."""
        return tuple(j for group in self.unmeasured if c in group.classes for j in group.columns)

    def _typicality(self, values: Values) -> np.ndarray:
        out = self._combined_tails(values)
        blind = {c: self.blind_columns(c) for group in self.unmeasured for c in group.classes}
        for columns in set(blind.values()):
            classes = [c for c, lacking in blind.items() if lacking == columns]
            out[classes] = self._combined_tails(values.without(np.array(columns)))[classes]
        return out

    def _combined_tails(self, values: Values) -> np.ndarray:
        found = [t.typicality(values) for t in self.terms if t.describes]
        parts = [part for part in found if part is not None]
        if len(parts) < 2:
            return parts[0][0] if parts else np.ones((len(self.classes), values.count))
        logs = sum(np.log(np.maximum(tails, 1e-300)) for tails, _ in parts)
        return fisher(np.asarray(logs), np.sum([measured for _, measured in parts], axis=0))


def _densely(fill: Callable[[Values, slice], None], part: Values, rows: slice) -> None:
    fill(as_columns(part), rows)
