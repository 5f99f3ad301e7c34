"""One ordinary model of the rows at a common size, and each group's copy of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from culmen.families.recipe import Recipe
from culmen.fitting.borrowing.sizes import Sizing
from culmen.fitting.groups import features_of
from culmen.fitting.plan import learn
from culmen.kernels.threads import serial_blas
from culmen.model.calibration import Calibration
from culmen.model.extent import rounded_outward
from culmen.model.model import Model
from culmen.model.recipe import resolve_priors, set_priors
from culmen.model.size import Size
from culmen.model.summarize import summarize
from culmen.model.veil import FEWEST_KEPT
from culmen.tables.batch import Batch, compact, conformed, of_one_class
from culmen.tables.grouping import group_codes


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
