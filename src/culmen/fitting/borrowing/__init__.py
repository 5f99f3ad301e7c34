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
from culmen.fitting.borrowing.choice import better_apart, is_worth_trying
from culmen.fitting.borrowing.rule import Table, shared_rule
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

_MOST_ROWS = 100_000
"""Past this, the default model leaves groups apart."""
_FAINT = 0.55
"""The weight of a group's evidence below which its calls say little."""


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
        and rows <= _MOST_ROWS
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
    if not borrow and not is_worth_trying(table, parts):
        return None
    sizing = table.sizing()
    own = {} if borrow else better_apart(table, sizing, parts, apart, n_jobs)
    if own is None or len(own) == len(table.keys):
        return None
    shared, models = shared_rule(table, sizing, apart.recipe, n_jobs)
    models |= own
    notes = [*apart.left_out, *shared.notes]
    if torn := [
        key
        for key, model in models.items()
        if model.size and model.size.weight < _FAINT and not parts[key].row_weights.any()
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


def vouched(fitted: Grouped, calibration: Calibration, cases: np.ndarray | None) -> Grouped:
    """With what a study found of the shared rule: its held-out calls, and its subjects."""

    def checked(model: Model) -> Model:
        fewest = model.cases if cases is None else np.minimum(cases, model.case_counts)
        return replace(model, calibration=calibration, cases=fewest)

    assert fitted.shared is not None
    fitted = fitted.with_members(lambda model: checked(model) if model.size else model)
    return replace(fitted, shared=fitted.shared and checked(fitted.shared))
