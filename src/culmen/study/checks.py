"""The checks that reviewers ask for, each with what it means for the model in hand."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from culmen.families.categorical import LevelCounts
from culmen.families.normal.independent import ColumnMoments
from culmen.families.recipe import Recipe
from culmen.families.registry import as_normal, continuous_columns, measured_columns
from culmen.fitting.plan import learn
from culmen.kernels import linalg
from culmen.kernels.holdout import LEAST
from culmen.model.collinearity import NOTABLE, SEVERE, Collinearity
from culmen.study import statistics
from culmen.study.canonical import Canonical, canonical
from culmen.study.folds import Design
from culmen.study.held_out import held_out
from culmen.tables.batch import Batch, compact, members
from culmen.text.words import number, p_value

if TYPE_CHECKING:
    from culmen.study.result import Study

WIDEST = 100
"""The most measurements that are tested together."""
_UNEQUAL = 0.001
"""Box's test rejects for the slightest cause, so by custom it is read at this level."""
_ABNORMAL = 0.01
_DIFFERENT = 0.05
_BETTER = 0.9
"""Another model is advised only if it has at most this share of the log loss."""


class Check(NamedTuple):
    test: str
    of: str
    statistic: float
    df: float
    p_value: float
    advice: str
    flagged: bool = False
    """Whether a reviewer would want to hear of it."""
    urgent: bool = False
    """Whether it changes what the user should do."""


class Checks:
    """Of a study with no groups. Each part is computed when it is asked for."""

    def __init__(self, study: Study) -> None:
        self._study, self._kind = study, study.fitted.recipe.kind

    @cached_property
    def _cases(self) -> Batch:
        return self._study.cases.independent

    @cached_property
    def _columns(self) -> list[int]:
        """The model's measurements."""
        schema, model = self._study.batch.schema, self._study.fitted.members[None]
        used = {model.schema.names[j] for j in model.used.tolist()}
        return [j for j in continuous_columns(schema) if schema.names[j] in used]

    @cached_property
    def complete(self) -> Batch | None:
        """The rows that have all the model's measurements, less any that others fix exactly."""
        if not 0 < len(self._columns) <= WIDEST:
            return None
        batch = as_normal(self._cases, self._columns)
        batch = compact(batch.take(np.flatnonzero(np.isfinite(batch.values.dense()).all(axis=1))))[
            0
        ]
        if len(batch.classes) < 2 or batch.values.count - len(batch.classes) <= batch.values.width:
            return None
        scatter = _scatter(batch)
        kept = np.flatnonzero(scatter.diagonal() > 0)
        kept = kept[~linalg.dependent_columns(scatter[np.ix_(kept, kept)])] if len(kept) else kept
        return batch.select(kept.tolist()) if len(kept) else None

    @cached_property
    def canonical(self) -> Canonical | None:
        batch = self.complete
        return None if batch is None else canonical(learn(batch, Recipe("linear"), 1))

    @cached_property
    def urgent(self) -> list[Check]:
        """The default model assumes nothing that these test."""
        if self._kind == "auto" or not self._study.refitted:
            return []
        return [check for check in self._assumptions if check.urgent]

    @cached_property
    def all(self) -> list[Check]:
        batch = self.complete
        if batch is None:
            return [*self._untested(), *self._each_column()]
        return [*self._assumptions, *self._normality(batch), self._wilks(), *self._each_column()]

    @cached_property
    def _assumptions(self) -> list[Check]:
        batch = self.complete
        return [] if batch is None else [self._box(batch), *self._collinearity(batch)]

    def _untested(self) -> Iterator[Check]:
        why = "too few rows have all the measurements, or those do not vary"
        if len(self._columns) > WIDEST:
            why = f"there are more than {WIDEST} measurements"
        for test in ("Box's M", "Mardia's skewness", "Mardia's kurtosis", "Wilks' lambda"):
            if self._columns:
                yield Check(test, "all classes", np.nan, np.nan, np.nan, f"Not tested: {why}.")

    def _box(self, batch: Batch) -> Check:
        found, urgent = statistics.box_m(by_class(batch)), False
        unequal = found.p_value < _UNEQUAL
        advice = "The classes' covariances differ."
        if np.isnan(found.p_value):
            advice = "Not tested: some class has too few rows, or a measurement that never varies."
        elif not unequal:
            advice = (
                f"No clear sign that the classes' covariances differ (p is not below {_UNEQUAL})."
            )
        elif self._kind != "linear":
            advice += " This model does not take them to be equal."
        if self._kind == ("linear" if unequal else "quadratic") and found.p_value == found.p_value:
            rival = "quadratic" if unequal else "linear"
            urgent, losses = self._is_better(batch, rival)
            if urgent:
                advice += f" The {rival} model does better on held-out rows ({losses}): try it."
            else:
                advice += f" The {rival} model does no clearly better on held-out rows ({losses}), "
                advice += "so this one can stay."
        return Check("Box's M", "all classes", *found, advice, unequal, urgent)

    def _is_better(self, batch: Batch, rival: Any) -> tuple[bool, str]:
        sizes, rows = batch.class_weights(), np.arange(batch.values.count)
        design = Design(sizes / sizes.sum(), True, None, 0, self._study.n_jobs)
        theirs, ours = (
            -np.log(np.maximum(held.probabilities[rows, batch.codes], LEAST))
            for held in (held_out(batch, Recipe(kind), design) for kind in (rival, self._kind))
        )
        clear = (ours - theirs).mean() > 2 * (ours - theirs).std() / np.sqrt(len(rows))
        better = clear and theirs.mean() < min(_BETTER * ours.mean(), ours.mean() - 0.01)
        return bool(better), f"log loss {theirs.mean():.3f} against {ours.mean():.3f}"

    def _collinearity(self, batch: Batch) -> Iterator[Check]:
        if batch.values.width < 2:
            return
        found = Collinearity.of(batch.schema.names, _scatter(batch))
        advice = f"No measurement largely follows from the others (none is above {NOTABLE:g})."
        if found.caution:
            advice = {
                "linear": found.caution,
                "naive": f"{found.finding} The naive model counts their evidence several times "
                "over, and is too sure. Try the linear model.",
            }.get(
                self._kind, f"{found.finding} The model allows for that, but one could be spared."
            )
        urgent = found.worst > SEVERE and self._kind in ("linear", "naive")
        worst = found.names[int(found.inflation.argmax())]
        numbers = found.worst, np.nan, np.nan
        yield Check("Variance inflation", worst, *numbers, advice, found.worst > NOTABLE, urgent)

    def _normality(self, batch: Batch) -> Iterator[Check]:
        meaning = (
            "The held-out results do not rest on it. See the Q-Q plot and any suspect records."
        )
        if self._kind == "auto":
            meaning = "This model does not take it to be normal."
        for label, rows in zip(batch.classes, by_class(batch), strict=True):
            skewness, kurtosis = statistics.mardia(rows)
            heavy = kurtosis.statistic > batch.values.width * (batch.values.width + 2)
            for name, found, flaw in [
                ("skewness", skewness, "is skewed"),
                ("kurtosis", kurtosis, f"has {'heavy' if heavy else 'light'} tails"),
            ]:
                advice = f"No clear departure from normal (p is not below {_ABNORMAL})."
                if np.isnan(found.p_value):
                    advice = "Not tested: too few rows, or a measurement that never varies."
                elif found.p_value < _ABNORMAL:
                    advice = f"The class is not normal: it {flaw}. {meaning}"
                yield Check(
                    f"Mardia's {name}", str(label), *found, advice, found.p_value < _ABNORMAL
                )

    def _wilks(self) -> Check:
        assert self.canonical is not None
        first = self.canonical.functions.row(0, named=True)
        different = (first["p_value"] or 0.0) < _DIFFERENT
        advice = (
            "The class means differ" if different else "The class means are not shown to differ"
        )
        advice += f" (Bartlett's chi-square is {number(first['chi_square'])})."
        if self._study.selection:
            advice += " The columns were chosen to differ, so go by the permutation test."
        found = first["wilks_lambda"], float(first["df"]), first["p_value"]
        return Check("Wilks' lambda", "all measurements", *found, advice, not different)

    def _each_column(self) -> Iterator[Check]:
        batch, found = self._cases, {}
        if len(batch.classes) < 2:
            return
        if numeric := measured_columns(batch.schema):
            tests, errors = statistics.anova(ColumnMoments.of(as_normal(batch, numeric)))
            for j, test, df in zip(numeric, tests, errors, strict=True):
                found[j] = "F test", test, f"{test.df:.0f} and {df:.0f} df", ""
        if categories := batch.schema.categories:
            tallies = LevelCounts.of(batch.select(categories)).counts
            for j, (test, sparse) in zip(
                categories, map(statistics.chi_square, tallies), strict=True
            ):
                doubt = " Some levels are rare, so p is rough." if sparse else ""
                found[j] = "Chi-square test", test, f"{test.df:.0f} df", doubt
        columns = sorted(found)
        adjusted = statistics.holm([found[j][1].p_value for j in columns])
        for j, chance in zip(columns, adjusted, strict=True):
            name, test, df, doubt = found[j]
            advice = "The classes differ in it"
            if chance >= _DIFFERENT:
                advice = "It may help beside others, but alone it shows no difference"
            advice += f" ({df}; Holm-adjusted p {p_value(chance, True)}).{doubt}"
            if np.isnan(chance):
                advice = "Not tested: it never varies, or was measured in too few rows."
            yield Check(name, batch.schema.names[j], *test, advice)


def by_class(batch: Batch) -> list[np.ndarray]:
    return [batch.values.dense(rows) for rows in members(batch.codes, len(batch.classes))]


def _scatter(batch: Batch) -> np.ndarray:
    """Within the classes."""
    rows = np.concatenate([statistics.centred(rows) for rows in by_class(batch)])
    return linalg.product(rows.T, rows)
