"""The whole study: fit, hold out, and choose columns, for a table or for each of its groups."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from msgspec import structs

from culmen.errors import CellError, DataError, located
from culmen.families.base import ratio
from culmen.families.recipe import Recipe
from culmen.fitting.borrowing import borrowed, may_borrow, vouched
from culmen.fitting.borrowing.rule import Table
from culmen.fitting.fit import Census
from culmen.fitting.groups import Key, class_totals, roster, split
from culmen.fitting.plan import learn
from culmen.fitting.sources import Source
from culmen.model.calibration import Calibration
from culmen.model.decide import are_typical
from culmen.model.estimate import require_classes
from culmen.model.grouped import Fitted, narrowed
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors
from culmen.study.borrowing import held_out_groups
from culmen.study.folds import Design, are_frequencies
from culmen.study.held_out import LEAVE_ONE_OUT, held_out
from culmen.study.result import Study
from culmen.study.selection import Ranking, Search
from culmen.study.units import cases, find_units, with_subjects
from culmen.tables.batch import Batch, compact, conformed, widened
from culmen.text.words import each_with_groups


def study(
    source: Source,
    recipe: Recipe,
    *,
    groups: bool | None = None,
    select: int | str | None = None,
    target: str | None = None,
    borrow: bool | None = False,
) -> Study:
    """Fit `recipe` to a table, and find how it does on rows that it has not seen.

    The model learns from every row of a large table, and all else is found on a sample of them.

    groups : true if the caller named the batches' `subjects`, and false if rows are independent,
        even copies. Otherwise a blank is a subject of its own, and copies are looked for.
    select : how many columns to choose, or "auto" for the best subset of any size
    target : its name, for messages
    borrow : as `PerGroup` takes it
    """
    if borrow and select is not None:
        raise DataError(
            "Columns are selected for each group apart, so groups that borrow cannot select them. "
            "Name the columns to use."
        )
    borrow = borrow if source.layout.by is not None and select is None else False
    width = len(source.layout.schema.names)
    census = None if source.small and not source.remote else Census(source, recipe, sampled=True)
    if census is None or may_borrow(recipe, borrow, census.rows, width):
        batch = source.collect()
        whole = _Procedure(source, batch, recipe, groups, select, target)
        if may_borrow(recipe, borrow, batch.values.count, width) and (
            found := whole.shared(borrow)
        ):
            return found
        if census is None:
            return whole.run()
    plan = _Procedure(source, census.sample, recipe, groups, select, target, census)
    # The study tunes better than a pass can, since it knows which rows are copies.
    learnt = select is None and not (census.whole and recipe.kind == "auto")
    result = plan.run(census.models() if learnt else {})
    if select is not None and not census.whole:
        # The sample chose the columns; the model of those columns learns from every row.
        columns = {key: model.schema.names for key, model in result.fitted.members.items()}
        models = Census(source, recipe, columns).models()
        result = replace(
            result,
            fitted=census.roster.fitted(models, source.layout.schema.names),
            parts={key: replace(part, fitted=models[key]) for key, part in result.parts.items()},
        )
    return replace(result, census=census.totals, rows_streamed=census.rows)


def rank(
    batch: Batch, recipe: Recipe, size: Any, groups: bool | None, n_jobs: int | None
) -> Ranking:
    """Subsets of `size` columns, or of any size, by their held-out log loss."""
    batch, recipe = _present(batch, recipe)
    units = find_units(batch, groups, are_frequencies(batch))
    priors = resolve_priors(recipe, batch.classes, batch.class_weights())
    design = Design(priors, are_frequencies(batch), units, recipe.random_state, n_jobs)
    batch = _testable(batch, design)
    return Search(batch, recipe, design, size).rank(batch)


def _testable(batch: Batch, design: Design) -> Batch:
    """Without the labels of rows whose group is blank: each may be the twin of any other row."""
    if design.units is None or design.units.codes.min() >= 0:
        return batch
    return batch.hide(design.units.codes < 0)


def _present(batch: Batch, recipe: Recipe) -> tuple[Batch, Recipe]:
    present = compact(batch)[0] if batch.classes else batch
    if len(present.classes) < 2:
        require_classes(present.classes, np.ones(len(present.classes)))
    if present is not batch and recipe.prior_classes and len(recipe.priors) == len(batch.classes):
        recipe = narrowed(recipe, batch.classes, present.classes)
    return present, recipe


class _Procedure:
    """The settings of a study of the rows in one batch."""

    def __init__(
        self,
        source: Source,
        batch: Batch,
        recipe: Recipe,
        groups: bool | None,
        select: int | str | None,
        target: str | None,
        census: Census | None = None,
    ) -> None:
        batch, self.recipe = _present(batch, recipe)
        self.by, self.select, self.target, self.census = source.layout.by, select, target, census
        self.whole = census is None or census.whole
        frequencies = self.whole and are_frequencies(batch)
        units = find_units(batch, groups, frequencies)
        self.batch = with_subjects(batch, units)
        self.design = Design(np.empty(0), frequencies, units, recipe.random_state, source.n_jobs)

    def run(self, models: Mapping[Key, Model] | None = None) -> Study:
        """`models` have been fitted already, to the whole table."""
        models = models or {}
        if self.by is None:
            with self.batch.located():
                result = self._single(self.batch, self.recipe, self.design, models.get(None))
        else:
            result = self._grouped(self.by, models)
        if self.census is None or self.whole:
            return result
        totals = [self.census.totals[key].values() for key in result.fitted.members]
        return replace(result, sample_of=float(sum(total[1] for total in chain(*totals))))

    def _single(self, batch: Batch, recipe: Recipe, design: Design, model: Model | None) -> Study:
        selection, choose = None, None
        if self.select is None and model is None:
            model = learn(batch, recipe, design.n_jobs)
        if model is None:
            priors = resolve_priors(recipe, batch.classes, batch.class_weights())
        else:
            priors = model.priors_of(batch.classes)
        design, tested = design._replace(priors=priors), _testable(batch, design)
        if model is None:
            size = None if self.select == "auto" else self.select
            search = Search(tested, recipe, design, size, nested=True)
            selection, choose = search.select(tested), search.choose
            model = learn(batch.select(selection.ranking.subsets[0]), recipe, design.n_jobs)
            model = model if batch.schema.named else model.widened(batch.schema)
        if self.whole and design.units and (subjects := cases(batch, design.units)) is not None:
            model = structs.replace(model, cases=subjects)
        held = held_out(tested, recipe, design, model if self.whole else None, choose)
        in_folds = recipe.kind != "auto" and not held.method.startswith(LEAVE_ONE_OUT)
        if self.whole and (in_folds or not design.by_row):
            # The model's own check had met each row, or its subject's other rows.
            lean = ratio(priors * batch.row_weights.sum(), batch.class_weights())
            rows = tested.codes, tested.row_weights * lean[tested.codes]
            typical = are_typical(model, tested, design.n_jobs)
            checked = Calibration.of(held.probabilities, priors, *rows, typical)
            model = structs.replace(model, calibration=checked)
        if tested.codes.min() < 0 or not batch.weights.all():
            _score_idle(model, tested, held.probabilities, design.n_jobs)
        return self._result(batch, model, *held, design, selection=selection)

    def _grouped(self, by: str, models: Mapping[Key, Model]) -> Study:
        batch, design, groups = self.batch, self.design, list(split(self.batch, by))
        if self.census is not None:
            chosen = self.census.roster
        else:
            chosen = roster(by, self.recipe, {key: class_totals(rows) for key, _, rows in groups})
        probabilities = np.full((batch.values.count, len(batch.classes)), np.nan)
        parts = {}
        for key, rows, group in groups:
            if key is None or rows is None or key not in chosen.recipes:
                continue
            parts[key] = self._part(key, rows, group, chosen.recipes[key], models.get(key))
            _place(probabilities, batch, parts[key])
        members: dict[Key, Model] = {key: part.fitted.members[None] for key, part in parts.items()}
        method = each_with_groups(by, {key: part.method for key, part in parts.items()})
        fitted = chosen.fitted(members, batch.schema.names)
        return self._result(batch, fitted, probabilities, method, design, parts=parts)

    def _part(
        self, key: str, rows: np.ndarray, group: Batch, recipe: Recipe, model: Model | None
    ) -> Study:
        """Of a group that has a model of its own."""
        try:
            with group.located():
                return replace(self._single(group, recipe, self._within(rows), model), rows=rows)
        except CellError:
            raise
        except DataError as error:
            raise DataError(f"{self.by} {key!r}: {error}") from None

    def _within(self, rows: np.ndarray) -> Design:
        return self.design._replace(units=self.design.units and self.design.units.take(rows))

    def shared(self, borrow: bool | None) -> Study | None:
        """The study of groups that borrow a rule, unless they are better apart."""
        assert self.by is not None
        batch, recipe = self.batch, self.recipe
        if (fitted := borrowed(batch, self.by, recipe, borrow, self.design.n_jobs)) is None:
            return None
        assert fitted.shared is not None
        table, design = Table.of(batch, self.by), self.design._replace(priors=fitted.shared.priors)
        tested = table._replace(batch=_testable(table.batch, design))
        held = held_out_groups(tested, fitted.recipe, design)
        rows = tested.batch.codes, tested.batch.row_weights
        checked = Calibration.of(held.probabilities, design.priors, *rows)
        fitted = vouched(fitted, checked, design.units and cases(table.batch, design.units))
        classes = table.batch.classes, batch.classes
        probabilities = widened(held.probabilities, *classes)
        unlabelled = None if held.unlabelled is None else widened(held.unlabelled, *classes)
        _score_idle(fitted, _testable(batch, design), probabilities, design.n_jobs)
        parts = {}
        for key, places, group in split(batch, self.by):
            if key is None or places is None or not group.row_weights.any():
                continue
            if (model := fitted.members[key]).size is None:
                parts[key] = self._part(key, places, group, model.recipe, model)
                _place(probabilities, batch, parts[key])
            else:
                found = group.with_classes(batch.classes), model, probabilities[places], held.method
                parts[key] = self._result(*found, self._within(places), rows=places)
        fitted = structs.replace(
            fitted,
            models=tuple(
                parts[key].fitted.members[None] if key in parts else model
                for key, model in zip(fitted.groups, fitted.models, strict=True)
            ),
        )
        more = {"parts": parts, "unlabelled_probabilities": unlabelled}
        return self._result(batch, fitted, probabilities, held.method, design, **more)

    def _result(
        self,
        batch: Batch,
        fitted: Fitted,
        probabilities: np.ndarray,
        method: str,
        design: Design,
        **more: Any,
    ) -> Study:
        found = batch, fitted, probabilities, method, design.frequencies, design.units
        return Study(*found, target=self.target, n_jobs=design.n_jobs, **more).of_tested_groups()


def _place(probabilities: np.ndarray, whole: Batch, part: Study) -> None:
    """Put a group's probabilities among those of the whole table."""
    probabilities[part.rows] = widened(part.probabilities, part.classes, whole.classes)


def _score_idle(model: Fitted, batch: Batch, probabilities: np.ndarray, n_jobs: int | None) -> None:
    """Fill in the rows that were not held out, having no label or no weight, by the final model."""
    idle = np.flatnonzero(batch.row_weights == 0)
    with located(idle):
        values = conformed(batch.values.take(idle), batch.schema, model.schema)
        chances = model.posterior(values, n_jobs=n_jobs)
    probabilities[idle] = widened(chances, model.classes, batch.classes)
