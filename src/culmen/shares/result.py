"""The shares of a sample, as a result that prints."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from culmen.errors import listing
from culmen.model.grouped import Fitted
from culmen.model.model import Model
from culmen.tables.frames import like
from culmen.tables.schema import Label
from culmen.text.document import Section, Table
from culmen.text.render import Tabular
from culmen.text.words import counted, percent

_GROUP_ROWS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Shares(Tabular):
    """What share of a sample's rows is each class, and whether it is a mix of those classes."""

    classes: tuple[Label, ...]
    share: np.ndarray
    error: np.ndarray
    """Standard errors, about the true shares of these very rows."""
    level: float
    rows: int
    columns_off: tuple[str, ...]
    """The columns that no mix of the classes would give, the worst first."""
    atypical: float
    """The share of the rows that fit no class."""
    is_mix: bool
    """Whether the sample looks like a mix of the known classes. If not, do not trust the shares."""
    by: str | None = None
    groups: dict[str, Shares] = field(default_factory=dict)
    """With `by`, the shares within each group."""
    unmodelled: int = 0
    """Rows that are left out, since their group has no model or none of its rows has a value."""
    source: Any = None
    """A table in the caller's frame library."""

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import ndtri

        reach = ndtri((1 + self.level) / 2) * self.error
        return np.maximum(self.share - reach, 0.0), np.minimum(self.share + reach, 1.0)

    @property
    def priors(self) -> dict[Label, float]:
        """The shares as priors. A class that seems absent is not ruled out."""
        return dict(
            zip(self.classes, np.maximum(self.share, 0.01 / self.rows).tolist(), strict=True)
        )

    def as_priors_of(self, fitted: Fitted) -> Fitted:
        """The model with these shares as its priors. A group that had no rows keeps its own."""
        if isinstance(fitted, Model) or not self.groups:
            return fitted.with_priors(self.priors)
        models = (
            model.with_priors(self.groups[key].priors) if key in self.groups else model
            for key, model in zip(fitted.groups, fitted.models, strict=True)
        )
        return structs.replace(fitted, models=tuple(models))

    @property
    def _frame(self) -> Any:
        import polars as pl

        low, high = self.interval
        labels = pl.Series(self.classes, strict=False)
        return pl.DataFrame({"class": labels, "share": self.share, "low": low, "high": high})

    @property
    def table(self) -> Any:
        """class, share, low and high."""
        return like(self._frame, self.source)

    @property
    def verdict(self) -> str:
        if self.is_mix:
            return "The sample looks like a mix of the known classes."
        groups = [name for name, part in self.groups.items() if not part.is_mix]
        where = f" in {self.by} {listing(groups)}" if groups else ""
        signs = [f"Off: {listing(self.columns_off)}."] if self.columns_off else []
        if self.atypical >= 0.01:
            signs.append(f"{percent(self.atypical)} of the rows fit no class.")
        return (
            f"The sample is no mix of the known classes{where}, so do not trust the shares. "
            f"{' '.join(signs)} Look for a new class, other units, or another way of measuring."
        )

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, ready for JSON."""
        names = ("rows", "level", "is_mix", "atypical")
        found = {name: getattr(self, name) for name in names}
        found |= {"columns_off": list(self.columns_off), "shares": self._frame.to_dicts()}
        if self.by is not None:
            groups = {name: part.to_dict() for name, part in self.groups.items()}
            found |= {"by": self.by, "groups": groups, "unmodelled": self.unmodelled}
        return found

    def _lines(self) -> list[list[str]]:
        order = np.argsort(-self.share, kind="stable") if len(self.classes) > 6 else slice(None)
        return [
            [str(label), percent(share), f"{percent(low)} to {percent(high)}"]
            for label, share, low, high in self._frame[order].iter_rows()
        ]

    def sections(self) -> list[Section]:
        head = ["class", "share", f"{100 * self.level:.4g}% interval"]
        opening = f"Shares of {counted(self.rows, 'row')}"
        if self.unmodelled:
            opening += (
                f", leaving out {self.unmodelled:,} with no model or no values for their group"
            )
        found: list[Section] = [[f"{opening}:", Table.of(head, self._lines()).shortened(40)]]
        if self.by is not None:
            rows = [
                [*(["", ""] if i else [name, f"{part.rows:,}"]), *line]
                for name, part in self.groups.items()
                for i, line in enumerate(part._lines())
            ]
            table = Table([self.by, "rows", *head], "lrlrr", rows, len(rows))
            found.append([table.shortened(_GROUP_ROWS)])
        return [*found, [self.verdict]]
