"""What a model knows of its columns, and how a user's spelling is matched to it."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any, TypeAlias

import msgspec

from culmen import limits
from culmen.errors import DataError, listing
from culmen.tables.categories import Levels

Label: TypeAlias = bool | int | float | str


class Record(msgspec.Struct, frozen=True, eq=False, dict=True, forbid_unknown_fields=True):
    """Immutable data that can stand in a model file."""

    @cached_property
    def cache(self) -> dict[str, Any]:
        """For what others work out from the fields. It is never saved."""
        return {}


class Schema(Record, frozen=True):
    """Column names and families. `named` is false if the names are ours: x0, x1 and so on."""

    names: tuple[str, ...]
    families: tuple[str, ...]
    levels: dict[str, tuple[str, ...]]
    """The sorted levels of each categorical column."""
    named: bool = True
    pruned: tuple[str, ...] = ()
    """The columns whose rarest levels were dropped, so that the model names no single row."""
    texts: tuple[str, ...] = ()
    """The columns whose cells are documents."""

    @cached_property
    def groups(self) -> dict[str, tuple[int, ...]]:
        """The columns of each family that is present."""
        present = dict.fromkeys(self.families)
        if len(present) == 1:
            return {self.families[0]: positions(len(self.names))}
        return {
            family: tuple(j for j, name in enumerate(self.families) if name == family)
            for family in present
        }

    @cached_property
    def categories(self) -> tuple[int, ...]:
        """The columns that have levels."""
        if not self.levels:
            return ()
        return tuple(j for j, name in enumerate(self.names) if name in self.levels)

    @cached_property
    def _known(self) -> dict[str, Levels]:
        return {name: Levels(name, levels) for name, levels in self.levels.items()}

    def level_code(self, name: str, text: str) -> int:
        """A category's index, or -1. Spelling matters only where two levels differ by it."""
        return self._known[name].code(text)

    def select(self, columns: Sequence[int]) -> Schema:
        names = tuple(self.names[j] for j in columns)
        levels = {name: self.levels[name] for name in names if name in self.levels}
        texts = tuple(name for name in names if name in self.texts) if self.texts else ()
        return Schema(
            names, tuple(self.families[j] for j in columns), levels, self.named, (), texts
        )

    def is_number(self, name: str) -> bool:
        return name not in self.levels and name not in self.texts

    def union(self, other: Schema) -> Schema:
        """The same columns, with the levels of both."""
        if (self.names, self.families) != (other.names, other.families):
            raise DataError(
                "Only models of the same columns, in the same order and families, can be merged: "
                f"one has {listing(self.names)}, the other {listing(other.names)}."
            )
        if self.levels == other.levels:
            return self
        levels = {
            name: tuple(sorted({*known, *other.levels[name]}))
            for name, known in self.levels.items()
        }
        for name, known in levels.items():
            check_levels(name, len(known))
        return msgspec.structs.replace(self, levels=levels)


@lru_cache(maxsize=8)
def positions(width: int) -> tuple[int, ...]:
    return tuple(range(width))


@lru_cache(maxsize=8)
def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(width))


def check_levels(name: str, count: int) -> None:
    remedy = "If it is an identifier or free text, leave it out."
    limits.require(count, limits.LEVELS, f"categories in column {name!r}", remedy)


def fold(text: str) -> str:
    """A name without its case, spacing and Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())


def match(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """Where each wanted name is: spelt exactly, or else by `fold` if that leaves no doubt."""
    exact = {name: index for index, name in enumerate(offered)}
    places = [exact.get(name) for name in wanted]
    if None in places:
        taken = set(places)
        loose: dict[str, list[int]] = {}
        for index, name in enumerate(offered):
            if index not in taken:
                loose.setdefault(fold(name), []).append(index)
        for index, name in enumerate(wanted):
            if places[index] is None and len(loose.get(fold(name), ())) == 1:
                places[index] = loose.pop(fold(name))[0]
    return places


def nearest(name: str, offered: Sequence[str], cutoff: float = 0.5) -> str | None:
    """The offered name most like `name`, if any is at least `cutoff` alike."""
    folded = {fold(option): option for option in offered}
    close = difflib.get_close_matches(fold(name), folded, 1, cutoff)
    return folded[close[0]] if close else None


def find(name: str, offered: Sequence[str], what: str = "column", prefix: bool = False) -> int:
    """Where a name that the user typed is, or an error that offers the nearest one."""
    place = match([name], offered)[0]
    if place is not None:
        return place
    begun = [index for index, option in enumerate(offered) if fold(option).startswith(fold(name))]
    if prefix and len(begun) == 1:
        return begun[0]
    if prefix and begun:
        raise DataError(
            f"{name!r} could be {listing([offered[i] for i in begun])}. Type more of it."
        )
    close = offered[begun[0]] if begun else nearest(name, offered)
    hint = f"Did you mean {close!r}?" if close else f"There are {listing(offered, 12)}."
    raise DataError(f"There is no {what} {name!r}. {hint}")


def column_name(column: Any, names: Sequence[str]) -> str:
    if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
        return names[int(column)]
    if not isinstance(column, str):
        raise DataError(f"{column!r} is not the name, or the position, of one of the columns of X.")
    return names[find(column, names)]
