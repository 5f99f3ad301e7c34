"""From a summary to one of the three fixed models."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from culmen.errors import DataError
from culmen.families.categorical import Categorical
from culmen.families.normal.covariance import best_shrinkage
from culmen.families.recipe import Recipe
from culmen.families.registry import NORMAL, blocks, continuous_columns
from culmen.families.summary import Context, Estimate
from culmen.model import indicators
from culmen.model.calibration import Calibration
from culmen.model.extent import by_name
from culmen.model.gaps import review_gaps
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors, set_priors
from culmen.model.reserve_check import checked_tallies
from culmen.model.summarize import summarize
from culmen.model.summary import Summary
from culmen.model.term import StandIns, Term
from culmen.model.transforms import Transform
from culmen.tables.batch import Batch
from culmen.tables.schema import Label

ACCOUNTS = {
    "naive": "independent columns",
    "linear": "one covariance for all classes",
    "quadratic": "a covariance for each class",
}


def require_classes(classes: Sequence[Label], counts: np.ndarray, least: int = 2) -> None:
    """Refuse data with nothing to tell apart."""
    present = [label for label, count in zip(classes, counts, strict=True) if count > 0]
    if not present:
        raise DataError(
            "There are no rows to learn from: 0 sample(s) have both a class and a weight "
            "above zero."
        )
    if len(present) < least:
        raise DataError(
            f"Every row is of one class, {present[0]!r}. A classifier needs two or more."
        )


def estimate(
    summary: Summary,
    recipe: Recipe,
    *,
    partial: bool = False,
    n_jobs: int | None = None,
    telling: Sequence[int] = (),
) -> Model:
    """The model that `recipe` makes of `summary`. If `partial`, more classes may be yet to come.

    `telling` are the columns whose blanks the default model counts, which the notes must say.
    """
    require_classes(summary.classes, summary.counts, 1 if partial else 2)
    schema, classes = summary.schema, summary.classes
    priors = resolve_priors(recipe, classes, summary.counts, strict=not partial)
    reserve, summary = summary.reserve, summary.settled(n_jobs)
    if recipe.auto_shrinkage and NORMAL.name in summary.blocks:
        worth = 1.0 if summary.cases is None else summary.cases.sum() / summary.counts.sum()
        recipe = replace(recipe, shrinkage=best_shrinkage(summary.moments, worth))
    terms: list[Term] = []
    notes: list[str] = []
    observed: dict[int, np.ndarray] = {}
    joined = {
        schema.names.index(name) for name, levels in summary.indicators.items() if len(levels) > 1
    }
    for family, columns in blocks(schema):
        block, whole = summary.blocks[family.name], len(columns) == len(schema.names)
        is_joint = bool(summary.indicators) and not family.has_levels
        if is_joint:
            block = block.select(np.arange(len(columns)))
        names = schema.names if whole else [schema.names[j] for j in columns]
        found = block.estimate(Context(recipe, names, classes))
        if reserve is not None:
            found = block.checked(found, functools.partial(reserve.columns, classes, columns))
        if not (is_joint and joined):
            notes += found.notes
        if found.density is None:
            continue
        term = _term(found, columns)
        terms += _as_pictures(term, joined) if joined else [term]
        if (seen := block.observed) is not None:
            seen = seen[:, _with_spares(found)]
            lacking = (seen < summary.counts[:, None] * (1 - 1e-9)) | (seen == 0)
            observed |= {
                term.widest.columns[i]: seen[:, i] for i in np.flatnonzero(lacking.any(axis=0))
            }
    if joined:
        terms += _joint_terms(summary, recipe, notes)
    unmeasured, gap_notes = review_gaps(observed, summary.counts, schema.names, classes, telling)
    if recipe.estimate != "mle" and ((summary.counts < 1) & (summary.counts > 0)).any():
        notes.append("Weights count as numbers of rows, and some class has less than one in all.")
    ranges, limits = {}, {}
    if (extent := summary.extent) is not None:
        numeric = [schema.names[j] for j in continuous_columns(schema)]
        ranges, limits = by_name(numeric, *extent[:2]), by_name(numeric, *extent[2:])
    model = Model(
        recipe,
        schema,
        classes,
        summary.counts,
        priors,
        tuple(terms),
        unmeasured,
        ranges,
        ACCOUNTS.get(recipe.kind, ""),
        (*notes, *gap_notes),
        summary.blocks,
        limits,
        summary.indicators,
        summary.cases,
        summary.calibration,
    )
    if reserve is None or recipe.kind == "auto":
        return model

    def refit(rows: Batch) -> Model:
        return estimate(
            summarize(rows, recipe.kind, 1), set_priors(recipe, None), partial=True, n_jobs=1
        )

    return replace(model, calibration=Calibration(lambda: checked_tallies(model, reserve, refit)))


def _with_spares(found: Estimate) -> np.ndarray:
    return found.columns if found.spares is None else np.append(found.columns, found.spares.columns)


def _term(
    found: Estimate, columns: Sequence[int], transforms: Sequence[Transform] | None = None
) -> Term:
    """An estimate of a block, whose columns are these of the schema, perhaps transformed."""

    def over(density: Any, places: np.ndarray) -> Term:
        every = len(places) == len(columns) and found.spares is None
        kept = tuple(columns) if every else tuple(columns[j] for j in places)
        picked = None if transforms is None else tuple(transforms[j] for j in places)
        return Term(kept, density, picked, describes=transforms is None)

    term = over(found.density, found.columns)
    if found.spares is None:
        return term
    wide = over(found.spares.density, _with_spares(found))
    return replace(term, stand_ins=StandIns(wide, found.spares.sources))


def _as_pictures(term: Term, joined: set[int]) -> list[Term]:
    """Beside a joint term of numbers and categories, their own terms only describe them."""
    if not (shares := term.density.level_shares):
        return [replace(term, weight=0.0)]
    tables, terms = dict(zip(term.columns, shares, strict=True)), []
    for weight, columns in [(0.0, tables.keys() & joined), (1.0, tables.keys() - joined)]:
        if chosen := tuple(sorted(columns)):
            terms.append(Term(chosen, Categorical(tuple(tables[j] for j in chosen)), weight=weight))
    return terms


def _joint_terms(summary: Summary, recipe: Recipe, notes: list[str]) -> list[Term]:
    """The linear model of the numbers and the 0/1 columns together."""
    schema, coded = summary.schema, indicators.coded(summary.indicators)
    columns, transforms = indicators.inputs(schema, summary.indicators)
    numeric = len(columns) - len(coded)
    real = np.flatnonzero([True] * numeric + [level is not None for _, level in coded])
    context = Context(recipe, [schema.names[columns[j]] for j in real], summary.classes)
    found = summary.moments.select(real).estimate(context)
    # A category that separates the classes has been named as a possible leak already.
    said = {note.partition("leak")[2] for note in notes} - {""}
    notes += [note for note in found.notes if note.partition("leak")[2] not in said]
    return [_term(found, [columns[j] for j in real], [transforms[j] for j in real])]
