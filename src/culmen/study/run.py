"""The whole study: fit, hold out, and choose columns, for a table or for each of its groups."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from culmen.errors import CellError, DataError
from culmen.families.recipe import Recipe
from culmen.fitting.plan import learn
from culmen.model.estimate import require_classes
from culmen.model.grouped import Grouped, narrowed
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors
from culmen.study.folds import Design, are_frequencies
from culmen.study.held_out import held_out
from culmen.study.parts import compact, split
from culmen.study.result import Evaluation
from culmen.study.selection import Ranking, Search
from culmen.study.units import cases, find_units, with_subjects
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema

Fitted = TypeVar("Fitted", bound=Model | Grouped)


def study(
    batch: Batch,
    recipe: Recipe,
    *,
    by: str | None = None,
    groups: Any = None,
    subjects: Any = None,
    select: int | str | None = None,
    lines: Any = None,
    target: str | None = None,
    model: Model | Grouped | None = None,
    n_jobs: int | None = None,
) -> Evaluation:
    """Fit `recipe` to a batch, and find how it does on rows that it has not seen.

    by : a categorical column of the batch; each of its levels gets a model of its own
    groups : a value for each row; rows that share one are held out together. `False` says
        that rows are independent, even copies.
    subjects : as `groups`, but found in the table and not given, so a blank is a subject of its own
    select : how many columns to choose, or "auto" for the best subset of any size
    lines, target : each row's line in its file and the target's name, for messages
    model : already fitted to a larger table, of which `batch` is a weighted sample. With `select`,
        it should have been fitted to the `features` of a study of that same sample.
    """
    if isinstance(model, Grouped):
        by = model.by
    elif model is not None and by is not None:
        raise ValueError("A study by groups needs a model for each group.")
    batch, recipe = _present(batch, recipe)
    sample_of = None if model is None else _sample_of(batch, model)
    frequencies = are_frequencies(batch) and (sample_of is None or not len(batch.weights))
    units = find_units(batch, groups, subjects, frequencies)
    batch = with_subjects(batch, units)
    design = Design(np.empty(0), frequencies, units, recipe.random_state, n_jobs)
    if by is None:
        assert not isinstance(model, Grouped)
        result = _single(batch, recipe, design, select, model)
    else:
        assert not isinstance(model, Model)
        result = _grouped(batch, recipe, design, select, by, model)
    result.lines = None if lines is None else np.asarray(lines)
    result.target, result.sample_of = target, sample_of
    for part in result.parts.values():
        part.target = target
    return result


def rank(
    batch: Batch,
    recipe: Recipe,
    size: Any = None,
    groups: Any = None,
    subjects: Any = None,
    n_jobs: int | None = None,
) -> Ranking:
    """Subsets of `size` columns, or of any size, by their held-out log loss."""
    batch, recipe = _present(batch, recipe)
    units = find_units(batch, groups, subjects, are_frequencies(batch))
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
    own = compact(batch)[0] if batch.classes else batch
    if len(own.classes) < 2:
        require_classes(own.classes, np.ones(len(own.classes)))
    if own is not batch and recipe.prior_classes and len(recipe.priors) == len(batch.classes):
        recipe = narrowed(recipe, batch.classes, own.classes)
    return own, recipe


def _sample_of(batch: Batch, model: Model | Grouped) -> float | None:
    models = model.models if isinstance(model, Grouped) else [model]
    total = float(sum(own.counts.sum() for own in models))
    return total if len(batch.weights) or total > batch.class_weights().sum() else None


def _single(
    batch: Batch, recipe: Recipe, design: Design, select: Any, given: Model | None
) -> Evaluation:
    model, selection, choose = given, None, None
    if select is None and model is None:
        model = learn(batch, recipe, design.n_jobs)
    if model is None:
        priors = resolve_priors(recipe, batch.classes, batch.class_weights())
    else:
        known = dict(zip(model.classes, model.priors, strict=True))
        priors = np.array([known.get(label, 0.0) for label in batch.classes])
    design, tested = design._replace(priors=priors), _testable(batch, design)
    if select is not None:
        search = Search(tested, recipe, design, None if select == "auto" else select, nested=True)
        selection, choose = search.select(tested), search.choose
        if model is None:
            model = learn(batch.select(selection.ranking.subsets[0]), recipe, design.n_jobs)
            model = model if batch.schema.named else widened(model, batch.schema)
    assert model is not None
    if given is None and design.units and (subjects := cases(batch, design.units)) is not None:
        model = replace(model, cases=subjects)
    held = held_out(tested, recipe, design, None if given else model, choose)
    result = Evaluation(batch, model, *held, design.frequencies, design.units, selection)
    result.n_jobs = design.n_jobs
    if tested.codes.min() < 0 or not batch.weights.all():
        idle = np.flatnonzero(tested.row_weights == 0)
        try:
            found = model.posterior(result.values.take(idle), n_jobs=design.n_jobs)
        except CellError as error:
            raise CellError(int(idle[error.row]), error.column, error.problem) from None
        columns = dict(zip(model.classes, found.T, strict=True))
        for c, label in enumerate(batch.classes):
            held.probabilities[idle, c] = columns.get(label, 0.0)
    return result


def widened(model: Fitted, whole: Schema) -> Fitted:
    """A model of some columns that takes rows of all, since unnamed columns go by position."""
    if isinstance(model, Grouped):
        return replace(model, columns=whole.names)
    at = [whole.names.index(name) for name in model.schema.names]

    return replace(
        model,
        schema=replace(whole, levels=whole.levels | model.schema.levels),
        terms=tuple(term.moved(at) for term in model.terms),
        unmeasured=tuple(
            replace(own, columns=tuple(at[j] for j in own.columns)) for own in model.unmeasured
        ),
        learned=None,
    )


def _grouped(
    batch: Batch, recipe: Recipe, design: Design, select: Any, by: str, given: Grouped | None
) -> Evaluation:
    cut = split(batch, recipe, by)
    models = {} if given is None else dict(zip(given.groups, given.models, strict=True))
    probabilities = np.full((batch.values.count, len(batch.classes)), np.nan)
    parts = {}
    for part in cut.parts:
        if given is not None and part.name not in models:
            continue
        own = design._replace(units=None if design.units is None else design.units.take(part.rows))
        try:
            with part.located():
                result = _single(part.batch, part.recipe, own, select, models.get(part.name))
        except CellError:
            raise
        except DataError as error:
            raise DataError(f"{cut.roster.by} {part.name!r}: {error}") from None
        result.rows, parts[part.name] = part.rows, result
        places = [batch.classes.index(label) for label in part.batch.classes]
        probabilities[part.rows] = 0.0
        probabilities[part.rows[:, None], places] = result.probabilities
    fitted = given or cut.grouped([own.model for own in parts.values()])
    method = " or ".join(dict.fromkeys(own.method for own in parts.values()))
    result = Evaluation(batch, fitted, probabilities, method, design.frequencies, design.units)
    result.parts, result.n_jobs = parts, design.n_jobs
    return result
