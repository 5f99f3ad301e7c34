"""The families. A new one needs its own file, a name in `tables.schema`, and lines here."""

from collections.abc import Callable
from typing import Any, TypeAlias

from culmen.blocks.base import Kind
from culmen.blocks.categorical import Categorical, LevelCounts
from culmen.blocks.correlated import Correlated
from culmen.blocks.em import OpenMoments
from culmen.blocks.independent import ColumnMoments, Independent
from culmen.blocks.joint import JointMoments
from culmen.blocks.mixture import Mixture
from culmen.blocks.multinomial import Multinomial, Totals
from culmen.blocks.offset import Offset
from culmen.blocks.poisson import CountMoments, Poisson
from culmen.tables.batch import Batch
from culmen.tables.schema import Family

AnyDensity: TypeAlias = (
    Independent | Correlated | Mixture | Categorical | Poisson | Multinomial | Offset
)
StoredSummary: TypeAlias = ColumnMoments | JointMoments | LevelCounts | CountMoments | Totals

COUNTS: tuple[Family, ...] = ("poisson", "multinomial")
"""Families that refuse negative values."""

PICTURES: dict[Family, tuple[type, ...]] = {
    "normal": (Independent, Correlated, Mixture),
    "categorical": (Categorical,),
    "poisson": (Poisson,),
    "multinomial": (Multinomial,),
}
"""The densities that may describe a family's columns."""

_SUMMARIES: dict[Family, Any] = {
    "normal": ColumnMoments,
    "categorical": LevelCounts,
    "poisson": CountMoments,
    "multinomial": Totals,
}


def stored_type(family: Family, kind: Kind) -> Any:
    """The class of a family's summary in a model of the given kind."""
    return JointMoments if family == "normal" and kind != "naive" else _SUMMARIES[family]


def summarizer(family: Family, kind: Kind) -> Callable[[Batch], Any]:
    """What summarises a batch of a family's columns; the result is a `BlockSummary`."""
    if stored_type(family, kind) is JointMoments:
        return lambda batch: OpenMoments.of(batch, pooled=kind == "linear")
    summarize: Callable[[Batch], Any] = _SUMMARIES[family].of
    return summarize
