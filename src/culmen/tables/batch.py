"""From a user's table to values that match a schema."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from culmen.errors import DataError, listing, warn
from culmen.kernels.moments import class_weights
from culmen.tables import cells
from culmen.tables.frames import Table, open_table
from culmen.tables.labels import NO_WEIGHTS, check_weights, encode_labels
from culmen.tables.misses import refuse_near_misses
from culmen.tables.schema import (
    FAMILIES,
    Family,
    Label,
    Schema,
    check_levels,
    default_names,
    find,
    match,
)
from culmen.tables.values import Reader, SparseRows, Values, of_sources

Families: TypeAlias = str | Mapping[Any, str] | None


@dataclass(frozen=True)
class Batch:
    """Labelled rows, ready for the engine."""

    schema: Schema
    values: Values
    classes: tuple[Label, ...]
    codes: np.ndarray
    """Each row's index into `classes`, as int32; -1 for no label."""
    weights: np.ndarray = field(default_factory=lambda: NO_WEIGHTS)
    subjects: np.ndarray | None = None
    """A number for each row, if rows that share one must not be split between folds."""

    def slice(self, start: int, stop: int) -> Batch:
        values, codes = self.values.slice(start, stop), self.codes[start:stop]
        return Batch(self.schema, values, self.classes, codes, self.weights[start:stop])

    def take(self, rows: np.ndarray) -> Batch:
        """The rows at the given positions."""
        weights = self.weights[rows] if len(self.weights) else self.weights
        subjects = None if self.subjects is None else self.subjects[rows]
        values = self.values.take(rows)
        return Batch(self.schema, values, self.classes, self.codes[rows], weights, subjects)

    def select(self, columns: Sequence[int]) -> Batch:
        values = self.values.select(np.array(columns, np.int64))
        return replace(self, schema=self.schema.select(columns), values=values)

    def hide(self, rows: np.ndarray) -> Batch:
        """The same rows with some labels removed: a training fold, with no copy of the values."""
        codes = self.codes.copy()
        codes[rows] = -1
        return replace(self, codes=codes)

    def with_classes(self, classes: tuple[Label, ...]) -> Batch:
        """The same rows coded by other classes; a row of a class not among them loses its label."""
        if classes == self.classes:
            return self
        index = {label: c for c, label in enumerate(classes)}
        places = np.array([*(index.get(label, -1) for label in self.classes), -1], np.int32)
        return replace(self, classes=classes, codes=places[self.codes])

    def class_weights(self) -> np.ndarray:
        """The total weight of each class."""
        out = np.empty(len(self.classes))
        class_weights(self.codes, self.weights, out)
        return out

    @property
    def row_weights(self) -> np.ndarray:
        """A weight for every row; 0 for those with no label."""
        return np.where(self.codes >= 0, self.weights if len(self.weights) else 1.0, 0.0)


@dataclass
class Mismatches:
    """What a table lacked for scoring. One of these can gather over many chunks."""

    absent: set[str] = field(default_factory=set)
    unseen: dict[str, Counter[str]] = field(default_factory=dict)

    def note_unseen(self, name: str, text: str, count: int) -> None:
        """Past a few examples only the number matters, and memory must stay bounded."""
        tally = self.unseen.setdefault(name, Counter())
        tally[text if len(tally) < 1000 or text in tally else "..."] += count

    def merge(self, other: Mismatches) -> None:
        """Add what another chunk lacked."""
        self.absent |= other.absent
        for name, counts in other.unseen.items():
            for text, count in counts.items():
                self.note_unseen(name, text, count)

    def messages(self) -> list[str]:
        found = [
            f"Column {name!r}: {counts.total():,} of its cells hold a category that the model has "
            f"not seen ({listing(sorted(counts))}), and count as missing."
            for name, counts in self.unseen.items()
        ]
        if self.absent:
            found.append(f"The table lacks {listing(sorted(self.absent))}; scored without.")
        return found


def training_batch(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    families: Families = None,
    like: Schema | None = None,
    n_jobs: int | None = None,
) -> Batch:
    """Check and convert training data. With `like`, columns and families are that schema's."""
    if y is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    table = open_table(X, like.names if like else ())
    if not table.names:
        shape = f"0 feature(s) (shape=({table.count}, 0))"
        raise DataError(f"The table has {shape} while a minimum of 1 is required.")
    classes, codes = encode_labels(y, n_jobs)
    if len(codes) != table.count:
        raise DataError(f"There are {table.count:,} rows but {len(codes):,} labels.")
    if like is None:
        chosen, guessed = _choose_families(table, families)
        schema, places = Schema(table.names, chosen, {}, table.named), None
    else:
        schema, places, guessed = like, _locate(table, like, Mismatches(), True), set()
    if "categorical" not in schema.groups and table.numbers is not None:
        values = _arrange(table.numbers, places)
    else:
        arrays: list[np.ndarray | Reader | None] = []
        levels = {}
        for j, (name, family) in enumerate(zip(schema.names, schema.families, strict=True)):
            column = table.column(j if places is None else places[j] or 0)
            if family == "categorical":
                levels[name], array = _learn_levels(column, name, j in guessed, n_jobs)
                arrays.append(array)
            else:
                arrays.append(cells.number_source(column, name))
        schema = Schema(schema.names, schema.families, levels, schema.named)
        values = of_sources(arrays, table.count)
    return Batch(schema, values, classes, codes, check_weights(weights, table.count))


def scoring_values(
    X: Any, schema: Schema, mismatches: Mismatches | None = None, n_jobs: int | None = None
) -> Values:
    """Convert rows to score, by the model's column kinds.

    Absent columns and unseen categories are noted in `mismatches`, or else become warnings.
    """
    table = open_table(X, schema.names)
    if table.numbers is not None and not schema.levels and table.names == schema.names:
        return table.numbers
    noted = Mismatches() if mismatches is None else mismatches
    places = _locate(table, schema, noted, False)
    if table.numbers is not None and not schema.levels:
        values = _arrange(table.numbers, places)
    else:
        arrays: list[np.ndarray | Reader | None] = []
        for j, name in enumerate(schema.names):
            place = j if places is None else places[j]
            if place is None:
                arrays.append(None)
            elif name in schema.levels:
                arrays.append(_code_levels(table.column(place), name, schema, noted, n_jobs))
            else:
                arrays.append(cells.number_source(table.column(place), name))
        values = of_sources(arrays, table.count)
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


def _choose_families(table: Table, asked: Families) -> tuple[tuple[Family, ...], set[int]]:
    """Each column's family, and which are text that was merely assumed to be categories."""
    if not isinstance(asked, str | Mapping | None):
        raise DataError("families must be one family's name, or map columns to such names.")
    width = len(table.names)
    named = [asked] if isinstance(asked, str) else list((asked or {}).values())
    known = [FAMILIES[find(str(name), FAMILIES, "family")] for name in named]
    if isinstance(table.numbers, SparseRows) and (not isinstance(asked, str) or "normal" in known):
        raise DataError(
            "A sparse matrix is taken as counts: use NaiveBayes(families='multinomial'). "
            "If it holds measurements, pass X.toarray()."
        )
    if isinstance(asked, str):
        return (known[0],) * width, set()
    given: dict[int, Family] = {}
    for key, family in zip(asked or {}, known, strict=True):
        by_place = isinstance(key, int | np.integer) and table.named and 0 <= key < width
        name = key if isinstance(key, str) else f"x{key}"
        given[int(key) if by_place else find(name, table.names)] = family
    chosen: list[Family] = ["normal"] * width
    guessed = set()
    for j in range(width if table.numbers is None else 0):
        kind = "number" if j in given else cells.kind_of(table.column(j))
        if kind == "other":
            raise cells.unusable(table.column(j), table.names[j])
        if kind != "number":
            chosen[j] = "categorical"
        if kind == "text":
            guessed.add(j)
    for j, family in given.items():
        chosen[j] = family
    return tuple(chosen), guessed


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


def _learn_levels(
    column: Any, name: str, guessed: bool, n_jobs: int | None
) -> tuple[tuple[str, ...], np.ndarray]:
    found = cells.distinct(column, n_jobs)
    texts = [None if cells.is_gap(value) else cells.level_text(value) for value in found.values]
    levels = tuple(sorted({text for text in texts if text is not None}))
    if guessed and (len(levels) > 10 or any(map(_is_fraction, found.values))):
        some = levels[:: 1 + len(levels) // 1000]
        if 0.8 * len(some) <= sum(cells.as_number(text) is not None for text in some):
            parsed = [cells.as_number(value) for value in found.values]
            if None in parsed:
                codes = found.codes(np.arange(len(parsed), dtype=np.int32))
                remedy = "The rest of the column is numbers: correct it, or make it categorical."
                cells.refuse_text(found.values, parsed, codes, name, remedy)
            warn(
                f"Column {name!r} holds numbers as text, so they count as categories. If they are "
                "measurements, convert the column to numbers; if codes, to a categorical type."
            )
    check_levels(name, len(levels))
    index: dict[str | None, int] = {text: code for code, text in enumerate(levels)}
    return levels, _level_codes(found, [index.get(text, -1) for text in texts])


def _code_levels(
    column: Any, name: str, schema: Schema, noted: Mismatches, n_jobs: int | None
) -> np.ndarray:
    found = cells.distinct(column, n_jobs)
    texts = [None if cells.is_gap(value) else cells.level_text(value) for value in found.values]
    table = [-1 if text is None else schema.level_code(name, text) for text in texts]
    unseen = [i for i, text in enumerate(texts) if text is not None and table[i] < 0]
    if not unseen:
        return _level_codes(found, table)
    codes = found.codes(np.arange(len(table), dtype=np.int32))
    counts = np.bincount(codes, minlength=len(table))
    for i in unseen:
        noted.note_unseen(name, str(texts[i]), int(counts[i]))
    return np.asarray(np.where(np.array(table) < 0, np.nan, table).astype(np.float32)[codes])
