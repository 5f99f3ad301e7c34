"""One model for each value of a column, and the routing of rows to them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from msgspec.structs import replace

from culmen.errors import DataError, listing, located
from culmen.families.recipe import Recipe
from culmen.families.registry import CATEGORICAL, NORMAL
from culmen.model import decide as calls
from culmen.model.certainty import check_certainty
from culmen.model.explain import BayesTable, explain
from culmen.model.model import Model
from culmen.model.posterior import check_level
from culmen.model.recipe import resolve_priors, set_priors, user_priors
from culmen.tables.batch import conformed, members
from culmen.tables.cells import is_a, is_gap, level_text
from culmen.tables.frames import open_table
from culmen.tables.grouping import by_columns, group_codes, joined_name, name_parts
from culmen.tables.labels import sort_classes
from culmen.tables.schema import Label, Record, Schema, find, match
from culmen.tables.values import Columns, Values

if TYPE_CHECKING:
    import polars as pl


def narrowed(recipe: Recipe, classes: Sequence[Label], present: Sequence[Label]) -> Recipe:
    """A recipe whose priors speak of `classes`, for rows that hold only some of them."""
    if isinstance(recipe.priors, str):
        return recipe
    priors = dict(zip(classes, resolve_priors(recipe, classes, np.ones(len(classes))), strict=True))
    if not any(priors[label] for label in present):
        raise DataError(f"Some rows hold only {listing(present)}, and each has a prior of 0.")
    return set_priors(recipe, {label: priors[label] for label in present})


class Grouped(Record, frozen=True):
    """A model for each level of the column `by`. They may differ in columns and in classes.

    Its methods take values that match `schema`, as a `Model`'s do.
    """

    by: str
    groups: tuple[str, ...]
    """Sorted, as the levels of a category are."""
    models: tuple[Model, ...]
    recipe: Recipe
    columns: tuple[str, ...]
    """The training table's columns in order, `by` among them."""
    notes: tuple[str, ...] = ()
    shared: Model | None = None
    """The rule that the models with a `size` borrow."""

    @cached_property
    def by_columns(self) -> tuple[str, ...]:
        return by_columns(self.by, self.columns)

    @cached_property
    def keys(self) -> list[tuple[str, ...]]:
        """For each group, its level of each of `by_columns`."""
        return [name_parts(group, len(self.by_columns) > 1) for group in self.groups]

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        return sort_classes(label for model in self.models for label in model.classes)

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array(self.classes)

    @property
    def members(self) -> dict[str | None, Model]:
        return dict(zip(self.groups, self.models, strict=True))

    def with_members(self, change: Callable[[Model], Model]) -> Grouped:
        return replace(self, models=tuple(map(change, self.models)))

    @cached_property
    def schema(self) -> Schema:
        """The column `by`, and every column and level that any group's model has."""
        families: dict[str, str] = dict.fromkeys(self.by_columns, CATEGORICAL.name)
        levels = {name: {key[i] for key in self.keys} for i, name in enumerate(self.by_columns)}
        for model in self.models:
            families.update(zip(model.schema.names, model.schema.families, strict=True))
            for name, known in model.schema.levels.items():
                levels.setdefault(name, set()).update(known)
        named = self.models[0].schema.named
        # Columns without names are found by position, so none may be dropped.
        names = tuple(name for name in self.columns if name in families or not named)
        ordered = {name: tuple(sorted(known)) for name, known in levels.items()}
        kinds = tuple(families.get(name, NORMAL.name) for name in names)
        texts = {name for model in self.models for name in model.schema.texts}
        return Schema(names, kinds, ordered, named, (), tuple(n for n in names if n in texts))

    def places(self, model: Model) -> np.ndarray:
        """Where one group's classes are among `classes`."""
        return np.array([self._class_index[label] for label in model.classes])

    @cached_property
    def _class_index(self) -> dict[Label, int]:
        return {label: c for c, label in enumerate(self.classes)}

    def with_priors(self, priors: Any) -> Grouped:
        recipe = set_priors(self.recipe, priors)
        models = tuple(
            model.with_priors(user_priors(narrowed(recipe, self.classes, model.classes)))
            for model in self.models
        )
        return replace(self, recipe=recipe, models=models)

    def widened(self, whole: Schema) -> Grouped:
        return replace(self, columns=whole.names)

    def route(self, values: Values) -> Iterator[tuple[Model, np.ndarray, Values]]:
        """Each group's model, the positions of its rows, and those rows as the model takes them."""
        for name in self.by_columns:
            column = values.select(np.array([self.schema.names.index(name)]))
            if isinstance(column, Columns) and column.absent.all():
                raise DataError(f"The table lacks {name!r}, which says whose model each row gets.")
        codes, keys = group_codes(values, self.schema, self.by)
        index = {group: code for code, group in enumerate(self.groups)}
        found = members(np.array([*(index.get(key, -1) for key in keys), -1])[codes], len(index))
        for model, rows in zip(self.models, found, strict=True):
            if len(rows):
                yield model, rows, conformed(values.take(rows), self.schema, model.schema)

    def _each(self, values: Values, fill: Callable[[Model, np.ndarray, Values], None]) -> None:
        for model, rows, part in self.route(values):
            with located(rows):
                fill(model, rows, part)

    def _table(
        self, values: Values, compute: Callable[[Model, Values], np.ndarray], *more: int
    ) -> np.ndarray:
        out = np.full((values.count, len(self.classes), *more), np.nan)

        def fill(model: Model, rows: np.ndarray, part: Values) -> None:
            out[rows] = 0.0
            out[rows[:, None], self.places(model)] = compute(model, part)

        self._each(values, fill)
        return out

    def posterior(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """(rows, classes): 0 for a class that the row's group lacks, NaN for an unseen group."""
        return self._table(values, lambda model, part: model.posterior(part, n_jobs=n_jobs))

    def intervals(self, values: Values, level: float, n_jobs: int | None = None) -> np.ndarray:
        """As (rows, classes, 2), laid out as `posterior` is."""
        check_level(level)
        return self._table(values, lambda model, part: model.intervals(part, level, n_jobs), 2)

    def contributions(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """By the columns of `schema`, and otherwise laid out as `posterior` is."""

        def of_group(model: Model, part: Values) -> np.ndarray:
            found = np.zeros((part.count, len(model.classes), values.width))
            places = [self.schema.names.index(name) for name in model.schema.names]
            found[:, :, places] = model.contributions(part, n_jobs).transpose(0, 2, 1)
            return found

        return self._table(values, of_group, values.width).transpose(0, 2, 1)

    def reasons(self, values: Values, count: int) -> np.ndarray:
        out = np.full((values.count, count), None, object)

        def fill(model: Model, rows: np.ndarray, part: Values) -> None:
            out[rows] = model.reasons(part, count)

        self._each(values, fill)
        return out

    def likeliest(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """The index of each row's most probable class, or -1 for an unseen group."""
        chances = self.posterior(values, n_jobs)
        return np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))

    def typicality(self, values: Values, n_jobs: int | None = None) -> np.ndarray:
        """Laid out as `posterior` is."""
        return self._table(values, lambda model, part: model.typicality(part, n_jobs))

    def decide(
        self, values: Values, certainty: float = 0.0, costs: Any = None, n_jobs: int | None = None
    ) -> pl.DataFrame:
        """The table of `decide`. A row of an unseen or missing group holds only `no_model`."""
        check_certainty(certainty)
        allowed = np.zeros((values.count, len(self.classes)), bool)
        status = np.full(values.count, calls.STATUSES.index("no_model"), np.uint32)
        found = calls.Verdicts(np.full(allowed.shape, np.nan), np.ones(values.count), status)

        def fill(model: Model, rows: np.ndarray, part: Values) -> None:
            cells = rows[:, None], self.places(model)
            verdicts = calls.verdicts(model, part, certainty, n_jobs)
            found.probabilities[rows] = 0.0
            found.probabilities[cells], found.typicality[rows], status[rows] = verdicts
            allowed[cells] = model.priors > 0

        self._each(values, fill)
        return calls.decision_table(self.classes, found, costs, allowed)

    def explain(self, row: Any) -> BayesTable:
        """Explain one row, which must name its group, by that group's model."""
        cells = self._cells(row)
        key = []
        for name in self.by_columns:
            if is_gap(level := cells.pop(name, None)):
                raise DataError(f"Give {name!r} too: there is a model for {listing(self.groups)}.")
            levels, code = self.schema.levels[name], self.schema.level_code(name, level_text(level))
            if code < 0:
                code = find(level_text(level), levels, f"model for {name}", prefix=True)
            key.append(levels[code])
        if tuple(key) not in self.keys:
            raise DataError(
                f"There is no model for {joined_name(key)!r}, only for {listing(self.groups)}."
            )
        model = self.models[self.keys.index(tuple(key))]
        return explain(model, {name: cells[name] for name in cells if name in model.schema.names})

    def _cells(self, row: Any) -> dict[str, Any]:
        """One row's cells under the schema's names, in the order given."""
        names = self.schema.names
        if isinstance(row, Mapping):
            # A measurement that no group selected is no mistake.
            keys = [key if isinstance(key, str) else f"x{key}" for key in row]
            given = [self.columns[find(key, self.columns, "column", prefix=True)] for key in keys]
            if len(set(given)) < len(given):
                raise DataError(f"A column is given twice among {listing(keys)}.")
            return dict(zip(given, row.values(), strict=True))
        if is_a(row, "pandas", "Series"):
            row = row.to_frame().T
        table = open_table(row if hasattr(row, "columns") or np.ndim(row) != 1 else [list(row)])
        if table.count != 1:
            raise DataError(f"explain takes one row, not {table.count:,}.")
        if not table.named and len(table.names) != len(names):
            raise DataError(f"Give a value for each of {listing(names, 12)}, or a mapping.")
        places = match(names, table.names) if table.named else range(len(names))
        found = sorted((at, name) for at, name in zip(places, names, strict=True) if at is not None)
        return {name: next(iter(table.column(at))) for at, name in found}


Fitted: TypeAlias = Model | Grouped
"""Whatever a fit gives and a file holds. Both score, decide and explain by the same methods."""
