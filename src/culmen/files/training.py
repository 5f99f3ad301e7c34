"""A table in files as a fit needs it: chosen columns, numbers parsed, spellings settled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from culmen.errors import DataError
from culmen.files import source as files
from culmen.files.chunk import Chunk, Places
from culmen.files.features import column_of, confirm, judge, pick, split_list, survey
from culmen.files.kinds import Profile, profile, text_column
from culmen.files.notation import NUMBER
from culmen.files.source import Source
from culmen.files.spelling import Labels, Spelling
from culmen.tables.roles.review import Review, review
from culmen.tables.roles.survey import Survey
from culmen.tables.schema import find, match

SURVEY_ROWS = 20_000
"""The rows of a large table from which the kinds of its columns are settled."""
PLACE = "\0place"
"""A column that numbers each row by its file and line. No file's header can hold this name."""
UNIT = "\0unit"
"""The column that names each row's group or subject, which may be a feature besides."""
_FILE_STEP = 1 << 40
_BYSTANDERS = 200
"""The most columns that are looked at, for the subjects that they may name, though not on offer."""
_STRETCHES = 32
"""The most parts of a large, sorted table from which those rows are taken."""
_NAMING = ("identifier", "subject")
NO_GROUPS = "none"
"""For `--groups`: every row is independent."""


class Choices(NamedTuple):
    """Columns and classes as the user typed them."""

    target: str
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    classes: Sequence[str] = ()
    weights: str | None = None
    by: str | None = None
    groups: str | None = None
    literal: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        """Those that may be whole column names."""
        roles = [self.target, self.weights, self.by, self.groups]
        return [*filter(None, roles), *split_list([*self.features, *self.exclude])]


class Training:
    """Iterate over it, as often as need be, for frames of the features, the roles and `PLACE`."""

    def __init__(self, source: Source, choices: Choices) -> None:
        self.source, names = source, source.names
        self.target = names[find(choices.target, names)]
        self.independent = choices.groups == NO_GROUPS and match([NO_GROUPS], names) == [None]
        self.weights, self.by, self.groups = (
            None if name is None else names[find(name, names)]
            for name in (choices.weights, choices.by, None if self.independent else choices.groups)
        )
        roles = [name for name in (self.target, self.weights, self.by, self.groups) if name]
        if len(set(roles)) < len(roles):
            raise DataError("--target, --weights, --by and --groups each need a column of its own.")
        head = source.head(SURVEY_ROWS)
        if not sum(chunk.frame.height for chunk in head):
            raise DataError(f"{source.name} has column names, but no rows.")
        categorical = set(pick(choices.categorical, names))
        self._settle_labels(head, choices.classes, self.target in categorical)
        self.features: list[str] = []
        self.left_out: dict[str, str] = {}
        self.numbers: list[str] = []
        self.categories: list[str] = []
        self.coded: list[str] = []
        """The number columns that hold only a few small whole numbers."""
        self.unlabelled = 0
        """The rows with no label, once there has been a whole pass."""
        self.subjects: str | None = None
        """The column that was found to name subjects, if `groups` was not given."""
        self.set_aside: list[str] = []
        """The columns that were left out for their role, which the user may overrule."""
        self._zero_is_gap: list[str] = []
        self._choose(self._spread(head), choices, categorical, roles)
        missing = head[0].notation.missing
        spelt = [*self.categories, *filter(None, [self.by])]
        self._spellings = {
            name: Spelling(survey(head, name).cast(pl.String), missing) for name in spelt
        }
        self._spellings[self.target] = self.labels
        self._files: dict[str, int] = {}

    def _spread(self, head: list[Chunk]) -> list[Chunk]:
        """The rows that show what the columns are: from all over a large table, if it is sorted."""
        if self.source.small:
            return head
        labels = pl.concat([chunk.text(self.target) for chunk in head]).drop_nulls()
        if len(labels.rle()) > 2 * labels.n_unique():
            return head
        pieces, step = [], 1
        for at, piece in enumerate(self.source.pieces(min(files.BLOCK_BYTES, 1 << 20))):
            if at % step == 0:
                pieces.append(piece)
            if len(pieces) == _STRETCHES:
                pieces, step = pieces[::2], 2 * step
        rows = max(SURVEY_ROWS // len(pieces), 1)
        chunks = map(self.source.parse, pieces)
        return [chunk._replace(frame=chunk.frame.head(rows)) for chunk in chunks]

    def _settle_labels(self, head: list[Chunk], classes: Sequence[str], as_text: bool) -> None:
        cells = pl.concat([chunk.text(self.target) for chunk in head])
        typed = cells.drop_nulls()
        if not classes and not as_text:
            _require_classes(typed)
        known = typed.unique(maintain_order=True).head(1000).to_list()
        self.labels = Labels(cells, head[0].notation.missing, split_list(classes, known))
        spelt = self.labels.apply(cells).drop_nulls().cast(pl.String).unique()
        self.seen: list[str] = sorted(spelt.to_list())
        """The classes of the first rows."""
        whole = len(spelt) and spelt.str.contains(r"^(0|-?[1-9][0-9]{0,17})$").all()
        self._label_type = pl.Int64 if whole and not as_text else None

    def _choose(
        self, head: list[Chunk], choices: Choices, categorical: set[str], roles: list[str]
    ) -> None:
        names = self.source.names
        asked = pick(choices.features, names)
        excluded = set(self.source.with_repeats(pick(choices.exclude, names)))
        # A wildcard offers columns, and a name insists on one.
        if self.target in _named(choices.features, names):
            raise DataError(f"{self.target!r} is the target, so it cannot be a feature too.")
        insisted = {*_named(choices.features, names), *_named(choices.categorical, names)}
        offered = [name for name in asked or names if name not in roles and name not in excluded]
        verdicts = judge(survey(head, name) for name in offered)
        if not self.source.small and any(verdict.provisional for verdict in verdicts.values()):
            confirm(verdicts, head, self.source.chunks())
        for name in names:
            if name not in roles and name not in verdicts:
                self.left_out[name] = "excluded" if name in excluded else "not in --features"
        profiles = {name: own.profile for name, own in verdicts.items() if not own.provisional}
        for name in list(self.left_out)[:_BYSTANDERS]:
            profiles[name] = profile(survey(head, name))
        rows = self._survey(head, profiles)
        found = review(rows)
        unmeasured = {own.name for own in rows.columns if not own.present[rows.codes >= 0].any()}
        aside = found.set_aside | dict.fromkeys(self.source.row_labels, "identifier")
        for name, verdict in verdicts.items():
            reason = verdict.reason or aside.get(name)
            if name in unmeasured and self.source.small and rows.classes:
                reason = "empty"
            if reason and (name not in insisted or reason == "empty"):
                self.left_out[name] = reason
                if not verdict.provisional and reason != "empty":
                    self.set_aside.append(name)
                continue
            self.features.append(name)
            if name in categorical:
                self.categories.append(name)
            else:
                self._settle_kind(head, name, verdict.profile, found)
        if not self.features:
            reasons = [f"{name} ({reason})" for name, reason in self.left_out.items()]
            listed = f": {', '.join(reasons[:8])}. Name some with --features" if reasons else ""
            raise DataError(f"No column is left to learn from{listed}.")
        for name, columns in self.source.repeats.items():
            # The later ones have names of their own, by which a user may choose among them.
            chosen = insisted.union(excluded).intersection(columns[1:])
            if not chosen and (name in roles or not set(columns).isdisjoint(self.features)):
                raise DataError(
                    f"{self.source.name}: the column name {name!r} is repeated. Rename one of "
                    f"them, or leave them out with --exclude {name!r}."
                )
        self._settle_gap_codes(head, found, pick(choices.literal, names))
        self._naming = [name for name in self.left_out if found.roles.get(name) in _NAMING][:2]
        self.source.note(found.notes(self.features, offered))
        if found.subjects and not (self.groups or self.independent):
            self.subjects = found.subjects
            remedy = f"If they are independent, add --groups {NO_GROUPS}."
            self.source.note([f"{found.held_out_together} {remedy}"])

    def _survey(self, head: list[Chunk], profiles: dict[str, Profile]) -> Survey:
        columns = [
            column_of(head, survey(head, name), profiles[name].numeric)
            for name in self.source.names
            if name in profiles and profiles[name].kind != "empty"
        ]
        labels = self.labels.apply(pl.concat([chunk.text(self.target) for chunk in head]))
        return Survey(columns, text_column(labels), self.weights is not None)

    def _settle_kind(self, head: list[Chunk], name: str, own: Profile, found: Review) -> None:
        self.source.note(filter(None, [own.note]))
        # Measurements padded with zeros look like codes, until the user asks for them.
        padded = own.kind == "label" and head[0].text(name).str.contains(NUMBER).all()
        if (own.numeric and found.roles.get(name) != "category") or padded:
            self.numbers.append(name)
            cells = head[0].frame[name].head(2000).cast(pl.Float64, strict=False).drop_nulls()
            if len(cells) >= 50 and cells.is_in([float(code) for code in range(8)]).all():
                self.coded.append(name)
        else:
            self.categories.append(name)

    def _settle_gap_codes(self, head: list[Chunk], found: Review, literal: list[str]) -> None:
        """A code is for `--missing` to name. That would not do for 0, which is real elsewhere."""
        for name, code in found.gap_codes.items():
            if name not in self.numbers or name in literal:
                continue
            remedy = f"If it was measured, add --literal {name!r}."
            if not code:
                self._zero_is_gap.append(name)
                self.source.note(
                    [f"Column {name!r}: 0 lies far from the rest, and is taken as a gap. {remedy}"]
                )
                continue
            for chunk in head:
                for row in (chunk.numbers(name) == code).arg_true().head(1):
                    raise DataError(
                        f"{chunk.places.of(row)}, column {name!r}: {code:.12g} looks like a code "
                        f"for a gap, as it lies far from the rest. Add --missing={code:.12g}, or "
                        f"correct it. {remedy}"
                    )

    def __iter__(self) -> Iterator[pl.DataFrame]:
        unlabelled = 0
        for chunk in self.source.chunks([*self.numbers, *filter(None, [self.weights])]):
            frame = self._frame(chunk)
            unlabelled += frame[self.target].null_count()
            yield frame
        self.unlabelled = unlabelled

    def _frame(self, chunk: Chunk) -> pl.DataFrame:
        remedy = "; or leave the column out with --exclude, or make it --categorical"
        columns = {name: chunk.numbers(name, remedy) for name in self.numbers}
        for name in self._zero_is_gap:
            columns[name] = columns[name].replace(0.0, None)
        for name, spelling in self._spellings.items():
            typed = chunk.frame[name]
            columns[name] = spelling.apply(typed if typed.dtype == pl.String else chunk.text(name))
        if self.weights:
            columns[self.weights] = chunk.numbers(self.weights)
        if units := self.groups or self.subjects:
            columns[UNIT] = chunk.text(units)
        columns[self.target] = self._typed_labels(columns[self.target], chunk.places)
        file = self._files.setdefault(chunk.places.file, len(self._files))
        columns[PLACE] = pl.Series(chunk.places.lines + file * _FILE_STEP)
        self.source.note(chunk.notes)
        return pl.DataFrame(columns)

    def _typed_labels(self, labels: pl.Series, places: Places) -> pl.Series:
        if self._label_type is None:
            return labels
        numbers = labels.cast(pl.String).cast(self._label_type, strict=False)
        if len(odd := (numbers.is_null() & labels.is_not_null()).arg_true()):
            raise DataError(
                f"{places.of(odd[0])}, column {self.target!r}: the classes so far were whole "
                f"numbers, and this is {labels[odd[0]]!r}. Correct it, or add --categorical "
                f"{self.target!r}."
            )
        return numbers

    def place(self, number: int) -> str:
        """The file and line that a value of `PLACE` stands for."""
        return f"{list(self._files)[number // _FILE_STEP]} {number % _FILE_STEP}"

    def locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The line of each value of `PLACE`, and its file if there are several."""
        which, lines = np.divmod(numbers, _FILE_STEP)
        names = np.array([place.rpartition(",")[0] for place in self._files], object)
        return lines, names[which] if len(names) > 1 else None

    def identifiers(self) -> dict[str, list[str | None]]:
        """The cells of the first two columns that name the rows of a small table."""
        chunks = self.source.head(SURVEY_ROWS)
        return {name: survey(chunks, name).cast(pl.String).to_list() for name in self._naming}

    def finish(self) -> None:
        """After a whole pass: check the classes that were asked for, and note merged spellings."""
        self.labels.require_classes()
        self.source.note(note for spelling in self._spellings.values() for note in spelling.notes())


def _named(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    return pick([own for own in split_list(patterns, names) if "*" not in own], names)


def _require_classes(labels: pl.Series) -> None:
    """Refuse a target that measures or names its rows."""
    name, rows = labels.name, len(labels)
    counts = labels.unique_counts().to_numpy()
    distinct = labels.unique(maintain_order=True)
    remedy = f"Choose another --target, or add --categorical {name!r} if these are classes."
    if len(distinct) and distinct.str.contains(NUMBER).sum() > 0.8 * len(distinct):
        fractions = distinct.filter(distinct.str.contains(r"^[-+]?\d*[.,]\d*[1-9]\d*$"))
        scattered = len(counts) > max(20, 1.5 * rows**0.5) and counts.max() > 3 * counts.min()
        if len(fractions) or scattered:
            shown = (fractions if len(fractions) else distinct)[0]
            raise DataError(
                f"The target {name!r} is continuous: it holds {len(counts):,} numbers, such as "
                f"{shown}, and a classifier needs classes. {remedy}"
            )
    if len(counts) >= 10 and 2 * len(counts) > rows:
        raise DataError(
            f"The target {name!r} has {len(counts):,} values in {rows:,} rows, so it looks like an "
            f"identifier or a measurement. {remedy}"
        )
