"""From a user's table to values that match a schema."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from culmen.errors import CellError, DataError, listing, warn
from culmen.tables import cells
from culmen.tables.frames import Table, open_table
from culmen.tables.misses import refuse_near_misses
from culmen.tables.schema import Schema, check_levels, default_names, match
from culmen.tables.values import NOT_GIVEN, Reader, Values, of_sources

_FEW_CODES = 10
"""So few whole numbers, written as text, pass for codes."""
_MOSTLY = 0.8


@dataclass
class Mismatches:
    """What a table lacked for scoring. One of these can gather over many chunks."""

    absent: set[str] = field(default_factory=set)
    unseen: dict[str, Counter[str]] = field(default_factory=dict)
    pruned: set[str] = field(default_factory=set)

    def note_unseen(self, name: str, text: str, count: int) -> None:
        """Past a few examples only the number matters, and memory must stay bounded."""
        tally = self.unseen.setdefault(name, Counter())
        tally[text if len(tally) < 1000 or text in tally else "..."] += count

    def merge(self, other: Mismatches) -> None:
        """Add what another chunk lacked."""
        self.absent |= other.absent
        self.pruned |= other.pruned
        for name, counts in other.unseen.items():
            for text, count in counts.items():
                self.note_unseen(name, text, count)

    def messages(self) -> list[str]:
        found = [
            f"Column {name!r}: {counts.total():,} of its cells hold a category that the model has "
            f"not seen ({listing(sorted(counts))}), and count as missing."
            + (" It keeps no category of only one or two rows." if name in self.pruned else "")
            for name, counts in self.unseen.items()
        ]
        if self.absent:
            found.append(f"The table lacks {listing(sorted(self.absent))}; scored without.")
        return found


def training_values(
    table: Table, schema: Schema, guessed: Collection[str], n_jobs: int | None
) -> tuple[Schema, Values]:
    """Convert rows to learn from: the schema's columns, with the levels that these rows have.

    The columns in `guessed` are text that was merely assumed to be categories.
    """
    places = _locate(table, schema, Mismatches(), True)
    if not (schema.levels or schema.texts) and table.numbers is not None:
        return schema, _arrange(table.numbers, places)
    arrays: list[np.ndarray | Reader | None] = []
    levels, texts = {}, {}
    for j, name in enumerate(schema.names):
        column = table.column(j if places is None else places[j] or 0)
        if name in schema.levels:
            levels[name], codes = learn_levels(
                cells.distinct(column, n_jobs), name, name in guessed
            )
            arrays.append(codes)
        elif name in schema.texts:
            arrays.append(None)
            texts[j] = cells.as_strings(column)
        else:
            arrays.append(cells.number_source(column, name))
    return replace(schema, levels=levels, pruned=()), of_sources(arrays, table.count, texts)


def scoring_values(
    X: Any, schema: Schema, mismatches: Mismatches | None = None, n_jobs: int | None = None
) -> Values:
    """Convert rows to score, by the model's column kinds.

    Absent columns and unseen categories are noted in `mismatches`, or else become warnings.
    """
    table = open_table(X, schema.names)
    numeric = not (schema.levels or schema.texts)
    if table.numbers is not None and numeric and table.names == schema.names:
        return table.numbers
    noted = Mismatches() if mismatches is None else mismatches
    places = _locate(table, schema, noted, False)
    texts = {}
    if table.numbers is not None and numeric:
        values = _arrange(table.numbers, places)
    else:
        arrays: list[np.ndarray | Reader | None] = []
        for j, name in enumerate(schema.names):
            place = j if places is None else places[j]
            if place is None:
                arrays.append(None)
            elif name in schema.texts:
                arrays.append(None)
                texts[j] = cells.as_strings(table.column(place))
            elif name in schema.levels:
                arrays.append(_code_levels(table.column(place), name, schema, noted, n_jobs))
            else:
                arrays.append(cells.number_source(table.column(place), name))
        values = of_sources(arrays, table.count, texts, ranked=False)
    if mismatches is None:
        for message in noted.messages():
            warn(message)
    return values


def _arrange(values: Values, places: list[int | None] | None) -> Values:
    if places is None:
        return values
    arranged = values.select(np.array([place or 0 for place in places]))
    absent = [j for j, place in enumerate(places) if place is None]
    return arranged.without(np.array(absent)) if absent else arranged


def _locate(
    table: Table, schema: Schema, noted: Mismatches, need_all: bool
) -> list[int | None] | None:
    """Where each of the schema's columns is in the table; `None` if they are simply in order."""
    if table.names == schema.names:
        return None
    if not (table.named and schema.named):
        if len(table.names) != len(schema.names):
            raise DataError(
                f"X has {len(table.names)} features, but culmen is expecting "
                f"{len(schema.names)} features as input. Use NaN for what was not measured."
            )
        plain = table.names == default_names(len(table.names))
        if plain or set(table.names) != set(schema.names):
            return None
    places = match(schema.names, table.names)
    absent = [name for name, place in zip(schema.names, places, strict=True) if place is None]
    taken = set(places)
    spare = [name for j, name in enumerate(table.names) if j not in taken]
    if absent:
        refuse_near_misses(absent, spare)
    if absent and (need_all or len(absent) == len(places)):
        raise DataError(f"The table lacks {listing(absent)}; it has {listing(table.names)}.")
    noted.absent.update(absent)
    return places


def _level_codes(found: cells.Distinct, table: list[int]) -> np.ndarray:
    codes = found.codes(np.array(table, np.int32))
    # Kernels read any negative code as a gap, but everything else expects NaN.
    return (
        np.where(codes < 0, np.float32(np.nan), codes.astype(np.float32)) if -1 in table else codes
    )


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and value % 1 > 0


def learn_levels(
    found: cells.Distinct, name: str, guessed: bool = False
) -> tuple[tuple[str, ...], np.ndarray]:
    """A category's sorted levels, and each row's index among them."""
    texts = found.texts
    levels = tuple(sorted({text for text in texts if text is not None}))
    if guessed:
        _review_text(found, levels, name)
    check_levels(name, len(levels))
    index: dict[str | None, int] = {text: code for code, text in enumerate(levels)}
    return levels, _level_codes(found, [index.get(text, -1) for text in texts])


def _review_text(found: cells.Distinct, levels: Sequence[str], name: str) -> None:
    """Text that is nearly all numbers is a measurement with a typo, or worth a warning."""
    if len(levels) <= _FEW_CODES and not any(map(_is_fraction, found.values)):
        return
    some = levels[:: 1 + len(levels) // 1000]
    if sum(cells.as_number(text) is not None for text in some) < _MOSTLY * len(some):
        return
    parsed = [cells.as_number(value) for value in found.values]
    if None in parsed:
        codes = found.codes(np.arange(len(parsed), dtype=np.int32))
        remedy = "The rest of the column is numbers: correct it, or make it categorical."
        cells.refuse_text(found.values, parsed, codes, name, remedy)
    warn(
        f"Column {name!r} holds numbers as text, so they count as categories. If they are "
        "measurements, convert the column to numbers; if codes, to a categorical type."
    )


def review_levels(schema: Schema, guessed: Collection[str]) -> None:
    """That review for a table in parts, whose levels are all known only at its end."""
    for name, levels in schema.levels.items():
        if levels and name in guessed:
            try:
                _review_text(cells.distinct(np.array(levels, object)), levels, name)
            except CellError as error:
                raise DataError(f"Column {name!r}: {error.problem}") from None


def _code_levels(
    column: Any, name: str, schema: Schema, noted: Mismatches, n_jobs: int | None
) -> np.ndarray:
    found = cells.distinct(column, n_jobs)
    texts = found.texts
    table = [-1 if text is None else schema.level_code(name, text) for text in texts]
    unseen = [i for i, text in enumerate(texts) if text is not None and table[i] < 0]
    if not unseen:
        return _level_codes(found, table)
    codes = found.codes(np.arange(len(table), dtype=np.int32))
    counts = np.bincount(codes, minlength=len(table))
    for i in unseen:
        noted.note_unseen(name, str(texts[i]), int(counts[i]))
    if name in schema.pruned:
        noted.pruned.add(name)
    numbers = np.where(np.array(table) < 0, np.nan, table)
    numbers[unseen] = NOT_GIVEN
    return np.asarray(numbers.astype(np.float32)[codes])
