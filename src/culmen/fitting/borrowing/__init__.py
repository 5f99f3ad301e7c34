"""Groups that share a rule and differ in size.

The rows of all groups are brought to one size, and one ordinary model is learnt from them. Each
group's model is that one, moved back.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from culmen import limits
from culmen.errors import listing
from culmen.families.recipe import Recipe
from culmen.fitting.borrowing.choice import better_apart, is_worth_trying
from culmen.fitting.borrowing.rule import Table, shared_rule
from culmen.fitting.borrowing.sizes import Sizing
from culmen.fitting.groups import class_totals, roster, split
from culmen.model.calibration import Calibration
from culmen.model.grouped import Grouped
from culmen.model.model import Model
from culmen.tables.batch import Batch

_MOST_ROWS = 100_000
"""Past this, the default model leaves groups apart."""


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
    notes = [*apart.left_out, *shared.notes, *_notes(by, table, sizing, models)]
    fitted = apart._replace(notes=[], left_out=notes).fitted(
        dict(models.items()), batch.schema.names
    )
    assert isinstance(fitted, Grouped)
    return replace(fitted, shared=shared)


def _notes(by: str, table: Table, sizing: Sizing, models: dict[str, Model]) -> list[str]:
    labelled = np.isin(np.arange(len(table.keys)), table.groups[table.batch.row_weights > 0])
    sizes, notes = [models[key].size for key in table.keys], []
    each = list(zip(table.keys, sizes, labelled, sizing.contradicted, strict=True))
    if vague := [key for key, size, known, _ in each if size and size.is_vague and not known]:
        notes.append(
            f"The rows of {by} {listing(vague)} do not show its size well: they may be few, or "
            "nearly all of one class. Its calls allow for that. Label a few."
        )
    if odd := [key for key, size, _, contradicted in each if size and contradicted]:
        notes.append(
            f"The labels of {by} {listing(odd)} contradict the shared rule, which is therefore "
            "given almost no weight there. Check them, or fit the groups apart."
        )
    return notes


def vouched(fitted: Grouped, calibration: Calibration, cases: np.ndarray | None) -> Grouped:
    """With what a study found of the shared rule: its held-out calls, and its subjects."""

    def checked(model: Model) -> Model:
        fewest = model.cases if cases is None else np.minimum(cases, model.case_counts)
        return replace(model, calibration=calibration, cases=fewest)

    assert fitted.shared is not None
    fitted = fitted.with_members(lambda model: checked(model) if model.size else model)
    return replace(fitted, shared=fitted.shared and checked(fitted.shared))
