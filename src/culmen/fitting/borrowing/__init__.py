"""Groups that share a rule and differ in size.

The rows of all groups are brought to one size, and one ordinary model is learnt from them. Each
group's model is that one, moved back.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from culmen import limits
from culmen.errors import listing
from culmen.families.recipe import Recipe
from culmen.families.registry import continuous_columns
from culmen.fitting.borrowing.sizes import Sizing
from culmen.fitting.groups import Key, Roster, class_totals, features_of, roster, split
from culmen.fitting.plan import learn
from culmen.kernels.threads import serial_blas
from culmen.model.calibration import MIDDLES, Calibration
from culmen.model.extent import rounded_outward
from culmen.model.grouped import Grouped
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors, set_priors
from culmen.model.size import Size
from culmen.model.summarize import summarize
from culmen.model.veil import FEWEST_KEPT
from culmen.tables.batch import Batch, compact, conformed, of_one_class
from culmen.tables.grouping import group_codes

_ENOUGH, _TESTABLE = 100, 10
"""Rows of each of two classes with which a group needs no help, and can show its own rule
better."""
_CLEARLY = 2.5
"""Standard errors by which its own rule must be better."""
_MOST_CHOOSING = 100_000, 100
"""Past so many rows, or measurements, the default model leaves groups apart."""
_TORN = 2.5
"""A standard error of the log odds at which a group's calls say little."""


class Table(NamedTuple):
    """The rows without the columns `by`, and each one's index into `keys`, or -1."""

    batch: Batch
    groups: np.ndarray
    keys: tuple[str, ...]

    @staticmethod
    def of(batch: Batch, by: str) -> Table:
        codes, keys = group_codes(batch.values, batch.schema, by)
        present = np.unique(codes[codes >= 0])
        groups = np.where(codes < 0, -1, np.searchsorted(present, codes))
        rows = compact(features_of(batch, by).hide(np.flatnonzero(codes < 0)))[0]
        with rows.located():  # Unlabelled rows are learnt from too, so a bad cell in one is named.
            summarize(of_one_class(rows.schema, rows.values), "naive")
        return Table(rows, groups, tuple(keys[code] for code in present))

    def sizing(self) -> Sizing:
        with serial_blas():
            return Sizing(self.batch, self.groups, len(self.keys))


def shared_rule(
    table: Table, sizing: Sizing, recipe: Recipe, n_jobs: int | None
) -> tuple[Model, dict[str, Model]]:
    """The rule at the common size, and each group's model."""
    (labelled, taught), classes = sizing.aligned(), table.batch.classes
    # Every group has the same priors, so that its own mix of classes does not move its cut point.
    priors = resolve_priors(recipe, classes, table.batch.class_weights(), strict=False)
    shared = learn(taught, set_priors(recipe, dict(zip(classes, priors, strict=True))), n_jobs)
    shared = replace(shared, recipe=recipe)
    if taught is not labelled:
        # Guessed labels vouch for nothing.
        chances = shared.posterior(conformed(labelled.values, labelled.schema, shared.schema))
        checked = Calibration.of(chances, shared.priors, labelled.codes, labelled.row_weights)
        cases = np.maximum(labelled.class_weights(), np.bincount(labelled.codes))
        shared = replace(shared, cases=cases, calibration=checked)
    with serial_blas():
        sizes = sizing.sizes(FEWEST_KEPT if recipe.kind == "auto" else 1)
    return shared, {key: _at(shared, size) for key, size in zip(table.keys, sizes, strict=True)}


def _at(shared: Model, size: Size) -> Model:
    ranges, ends = (size.ends(shared.schema, pairs) for pairs in (shared.ranges, shared.limits))
    return replace(
        shared,
        terms=size.terms(shared.terms),
        ranges=rounded_outward(ranges, ranges),
        limits=rounded_outward(ends, ranges),
        notes=(),
        learned=None,
        blend=None,
        size=size,
    )


def may_borrow(recipe: Recipe, borrow: bool | None, rows: int, width: int) -> bool:
    """Whether a table with groups is worth holding in memory for `borrowed`."""
    if borrow:
        limits.require(
            rows * width, limits.BORROWED_CELLS, "cells for groups that borrow", "Use a sample."
        )
        return True
    return (
        borrow is None
        and recipe.kind == "auto"
        and rows <= _MOST_CHOOSING[0]
        and rows * width <= limits.BORROWED_CELLS
    )


def borrowed(
    batch: Batch, by: str, recipe: Recipe, borrow: bool | None, n_jobs: int | None
) -> Grouped | None:
    """With `borrow`, every group shares the rule. Otherwise each does unless its own is clearly
    better, and the result is `None` if the groups are better all apart."""
    parts = {key: rows for key, _, rows in split(batch, by)}
    totals = {key: class_totals(rows) for key, rows in parts.items()}
    apart, table = roster(by, recipe, totals), Table.of(batch, by)
    second = {key: _second_class(parts[key]) for key in table.keys}
    choosing = (
        len(table.keys) > 1 and 0 < len(continuous_columns(batch.schema)) <= _MOST_CHOOSING[1]
    )
    if not borrow and not (choosing and min(second.values()) < _ENOUGH):
        return None
    sizing = table.sizing()
    own = {} if borrow else _better_apart(table, sizing, parts, apart, n_jobs)
    if own is None or len(own) == len(table.keys):
        return None
    shared, models = shared_rule(table, sizing, apart.recipe, n_jobs)
    models |= own
    notes = [*apart.left_out, *shared.notes]
    if torn := [
        key
        for key, model in models.items()
        if model.cut_error > _TORN and not parts[key].row_weights.any()
    ]:
        notes.append(
            f"The rows of {by} {listing(torn)} do not show its size well: they may be few, or "
            "nearly all of one class. Its probabilities allow for that. Label a few."
        )
    fitted = apart._replace(notes=[], left_out=notes).fitted(
        dict(models.items()), batch.schema.names
    )
    assert isinstance(fitted, Grouped)
    return replace(fitted, shared=shared)


def _second_class(batch: Batch) -> float:
    """The weight of the second largest class."""
    return float(np.sort(np.append(batch.class_weights(), [0.0, 0.0]))[-2])


def _better_apart(
    table: Table, sizing: Sizing, parts: dict[Key, Batch], apart: Roster, n_jobs: int | None
) -> dict[str, Model] | None:
    """The groups whose own models are clearly better; `None` if the shared rule does not hold.

    It holds if, over the groups that could have a model, it gains at least half of what theirs do.
    """
    if (centres := sizing.centres) is None:
        return None
    known = centres.rows.codes >= 0
    losses, groups, weights = (
        centres.held_out_losses().clip(max=10.0),
        *(a[known] for a in centres.rows[2:]),
    )
    own, total = {}, np.zeros(3)
    for code, key in enumerate(table.keys):
        if key not in apart.recipes or not (members := groups == code).any():
            continue
        rows, counts = weights[members].sum(), parts[key].class_weights()
        shares = counts / counts.sum()
        guess = alone = -rows * shares @ np.log(shares) + (len(counts) - 1) / 2
        together = weights[members] @ losses[members]
        if _second_class(parts[key]) >= _TESTABLE:
            with parts[key].located():
                model = learn(parts[key], apart.recipes[key], n_jobs)
            alone = rows * _mean_loss(model)
            if together - alone > _CLEARLY * np.sqrt(alone + 1):
                own[key] = model
        total += guess, alone, together
    guess, alone, together = total
    return own if together < max((guess + alone) / 2, alone) + np.sqrt(alone + 1) else None


def _mean_loss(model: Model) -> float:
    """About the log loss of a default model's held-out rows."""
    assert model.calibration is not None
    (right, wrong), odds = model.calibration.tally, np.minimum(MIDDLES, 10.0)
    total = right @ np.logaddexp(0, -odds) + wrong @ np.logaddexp(
        np.log(len(model.classes) - 1), odds
    )
    return float(total / max(right.sum() + wrong.sum(), 1e-300))


def vouched(fitted: Grouped, calibration: Calibration, cases: np.ndarray | None) -> Grouped:
    """With what a study found of the shared rule: its held-out calls, and its subjects."""

    def checked(model: Model) -> Model:
        fewest = model.cases if cases is None else np.minimum(cases, model.case_counts)
        return replace(model, calibration=calibration, cases=fewest)

    assert fitted.shared is not None
    fitted = fitted.with_members(lambda model: checked(model) if model.size else model)
    return replace(fitted, shared=fitted.shared and checked(fitted.shared))
