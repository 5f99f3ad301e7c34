"""The families, and which columns of a table they have."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from importlib import import_module
from itertools import chain
from operator import or_
from typing import TYPE_CHECKING, TypeAlias

from culmen.families.density import Density
from culmen.families.family import Family
from culmen.families.offset import Offset
from culmen.families.recipe import Kind
from culmen.families.summary import BlockSummary
from culmen.families.trees import Trees
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema

_MODULES = (
    "normal",
    "categorical",
    "poisson",
    "multinomial",
    "lognormal",
    "bernoulli",
    "kernel",
    "text",
)
"""Each is a module of this package that holds a `FAMILY`. A model's terms come in this order."""
_OF_LEARNERS = (Offset, Trees)
"""Densities that only the default model uses, and so belong to no family."""

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (import_module(f"culmen.families.{name}").FAMILY for name in _MODULES)
}
NORMAL, CATEGORICAL = FAMILIES["normal"], FAMILIES["categorical"]
"""Those of numbers and of strings, unless told otherwise. Only the naive model takes all others."""
TEXT, MULTINOMIAL = FAMILIES["text"], FAMILIES["multinomial"]
"""The default model takes these too."""

if TYPE_CHECKING:
    AnyDensity: TypeAlias = Density
    AnySummary: TypeAlias = BlockSummary
else:  # msgspec reads a model file by these unions.
    AnyDensity = reduce(or_, chain(_OF_LEARNERS, *(f.densities for f in FAMILIES.values())))
    AnySummary = reduce(or_, (kind for f in FAMILIES.values() for kind in f.summaries))


def families_of(kind: Kind) -> list[str]:
    """Those that a model of this kind can have."""
    more = [TEXT.name, MULTINOMIAL.name] if kind == "auto" else []
    return list(FAMILIES) if kind == "naive" else [NORMAL.name, CATEGORICAL.name, *more]


def family_of(schema: Schema, column: int) -> Family:
    return FAMILIES[schema.families[column]]


def blocks(schema: Schema) -> list[tuple[Family, tuple[int, ...]]]:
    """Each family that a table has, with its columns."""
    groups = schema.groups
    return [(family, groups[name]) for name, family in FAMILIES.items() if name in groups]


def _columns(schema: Schema, wanted: Callable[[Family], bool]) -> tuple[int, ...]:
    found = [columns for family, columns in blocks(schema) if wanted(family)]
    return found[0] if len(found) == 1 else tuple(sorted(chain(*found)))


def continuous_columns(schema: Schema) -> tuple[int, ...]:
    return _columns(schema, lambda family: not family.support.discrete)


def measured_columns(schema: Schema) -> tuple[int, ...]:
    return _columns(schema, lambda family: family.is_measurement)


def composition_columns(schema: Schema) -> tuple[int, ...]:
    return _columns(schema, lambda family: family.is_composition)


def as_normal(batch: Batch, columns: Sequence[int]) -> Batch:
    """Some number columns, for a method that takes all measurements as normal."""
    batch = batch.select(columns)
    return replace(batch, schema=NORMAL.schema(batch.schema.names, batch.schema.named))


def reads_sparse(schema: Schema) -> bool:
    """Whether sparse rows are read as they are, with no dense copy."""
    return all(FAMILIES[name].takes_sparse for name in schema.groups)
