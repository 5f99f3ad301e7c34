"""A table in files as a fit needs it: chosen columns, numbers parsed, spellings settled."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from culmen.errors import DataError
from culmen.families.registry import CATEGORICAL, NORMAL, TEXT
from culmen.files import source as files
from culmen.files.chunk import Chunk, Origins
from culmen.files.features import column_of, confirm, judge, pick, split_list, survey
from culmen.files.kinds import Profile, profile, text_column
from culmen.files.notation import NUMBER
from culmen.files.source import Files
from culmen.files.spelling import Labels, Spelling
from culmen.tables.batch import Batch
from culmen.tables.cells import Distinct, numbers
from culmen.tables.convert import learn_levels
from culmen.tables.documents import are_prose
from culmen.tables.grouping import name_of_by
from culmen.tables.labels import NO_WEIGHTS, check_weights, label_codes, subject_names
from culmen.tables.roles.review import Review, review
from culmen.tables.roles.survey import Survey
from culmen.tables.schema import Label, Schema, find, match
from culmen.tables.values import Values, of_sources

SURVEY_ROWS = 20_000
"""The rows of a large table from which the kinds of its columns are settled."""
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
    by: Sequence[str] = ()
    groups: str | None = None
    literal: Sequence[str] = ()
    text: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        """Those that may be whole column names."""
        roles = [self.target, self.weights, self.groups, *self.by]
        return [
            *filter(None, roles),
            *split_list([*self.by, *self.features, *self.exclude, *self.text]),
        ]


class Training:
    """Iterate over it, as often as need be, for batches of `by` and the features.

    A row's origin stands for its file and line: see `origins`.
    """

    def __init__(self, source: Files, choices: Choices) -> None:
        self.source, names = source, source.names
        self.target = names[find(choices.target, names)]
        self.independent = choices.groups == NO_GROUPS and match([NO_GROUPS], names) == [None]
        self.weights, self.groups = (
            None if name is None else names[find(name, names)]
            for name in (choices.weights, None if self.independent else choices.groups)
        )
        self.by_columns = [names[find(name, names)] for name in split_list(choices.by, names)]
        self.by = name_of_by(self.by_columns, names) if self.by_columns else None
        given = [("--target", self.target), ("--weights", self.weights), ("--groups", self.groups)]
        given += [("--by", name) for name in self.by_columns]
        roles = [name for _, name in given if name]
        for twice in (name for name in roles if roles.count(name) > 1):
            options = " and ".join(option for option, name in given if name == twice)
            raise DataError(f"{options} name {twice!r}, but each needs a column of its own.")
        head = source.head(SURVEY_ROWS)
        if not sum(chunk.frame.height for chunk in head):
            raise DataError(f"{source.name} has column names, but no rows.")
        categorical = set(pick(choices.categorical, names))
        self._settle_labels(head, choices.classes, self.target in categorical)
        self.features: list[str] = []
        self.left_out: dict[str, str] = {}
        self.numbers: list[str] = []
        self.categories: list[str] = []
        self.texts: list[str] = pick(choices.text, names)
        if clash := [name for name in self.texts if name in roles]:
            raise DataError(f"{clash[0]!r} has another role, so it cannot be --text too.")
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
        spelt = [*self.categories, *self.by_columns]
        self._spellings = {
            name: Spelling(survey(head, name).cast(pl.String), missing) for name in spelt
        }
        self.schema = self._schema()
        """With no levels: each batch has its own."""
        self.origins = Origins()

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
        self._numbered = bool(whole) and not as_text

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
        offered = [name for name in offered if name not in self.texts]
        verdicts = judge(survey(head, name) for name in offered)
        if not self.source.small and any(verdict.provisional for verdict in verdicts.values()):
            confirm(verdicts, head, self.source.chunks())
        for name in names:
            if name not in (*roles, *self.texts) and name not in verdicts:
                self.left_out[name] = "excluded" if name in excluded else "not in --features"
        profiles = {
            name: verdict.profile for name, verdict in verdicts.items() if not verdict.provisional
        }
        for name in list(self.left_out)[:_BYSTANDERS]:
            profiles[name] = profile(survey(head, name))
        rows = self._survey(head, profiles)
        found = review(rows)
        unmeasured = {
            column.name for column in rows.columns if not column.present[rows.codes >= 0].any()
        }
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
            if (
                name in insisted - categorical
                and not verdict.profile.numeric
                and _is_prose(head, name)
            ):
                self.texts.append(name)
                continue
            self.features.append(name)
            if name in categorical:
                self.categories.append(name)
            else:
                self._settle_kind(head, name, verdict.profile, found)
        if not (self.features or self.texts):  # Text is used unasked only if it is all there is.
            unused = (name for name in self.set_aside if not profiles[name].numeric)
            self.texts = [name for name in unused if _is_prose(head, name)]
            self.set_aside = [name for name in self.set_aside if name not in self.texts]
            self.left_out = {k: why for k, why in self.left_out.items() if k not in self.texts}
        self.features += self.texts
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
        self.source.note(found.notes([k for k in self.features if k not in self.texts], offered))
        if (
            found.subjects
            and found.subjects not in self.texts
            and not (self.groups or self.independent)
        ):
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

    def _settle_kind(self, head: list[Chunk], name: str, looks: Profile, found: Review) -> None:
        self.source.note(filter(None, [looks.note]))
        # Measurements padded with zeros look like codes, until the user asks for them.
        padded = looks.kind == "label" and head[0].text(name).str.contains(NUMBER).all()
        if (looks.numeric and found.roles.get(name) != "category") or padded:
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

    def _schema(self) -> Schema:
        names = (*self.by_columns, *self.features)
        special = dict.fromkeys(self._spellings, CATEGORICAL) | dict.fromkeys(self.texts, TEXT)
        families = tuple(special.get(name, NORMAL).name for name in names)
        levels: dict[str, tuple[str, ...]] = {name: () for name in names if name in self._spellings}
        return Schema(names, families, levels, texts=tuple(self.texts))

    @property
    def grouping(self) -> bool | None:
        """Whether the user named the groups, or said that there are none, or neither."""
        return bool(self.groups) if self.groups or self.independent else None

    def __iter__(self) -> Iterator[Batch]:
        return self.batches(self.numbers, self._values)

    def batches(
        self, numbers: Collection[str], read: Callable[[Chunk], tuple[Schema, Values]]
    ) -> Iterator[Batch]:
        """One pass, with the values that `read` makes of each chunk."""
        unlabelled = 0
        for chunk in self.source.chunks([*numbers, *filter(None, [self.weights])]):
            batch = self._batch(chunk, *read(chunk))
            unlabelled += int(np.count_nonzero(batch.codes < 0))
            yield batch
        self.unlabelled = unlabelled
        self.labels.require_classes()
        spellings = [*self._spellings.values(), self.labels]
        self.source.note(note for spelling in spellings for note in spelling.notes())

    def _values(self, chunk: Chunk) -> tuple[Schema, Values]:
        remedy = "; or leave the column out with --exclude, or make it --categorical"
        count, arrays, levels, texts = chunk.frame.height, [], {}, {}
        for j, name in enumerate(self.schema.names):
            if name in self.texts:
                texts[j], cells = chunk.text(name), np.empty(0)
            elif name in self._spellings:
                levels[name], cells = learn_levels(_spelt(self._spellings[name], chunk), name)
            else:
                cells = numbers(chunk.numbers(name, remedy), name)
            arrays.append(
                np.where(cells == 0, np.nan, cells) if name in self._zero_is_gap else cells
            )
        return replace(self.schema, levels=levels), of_sources(arrays, count, texts)

    def _batch(self, chunk: Chunk, schema: Schema, values: Values) -> Batch:
        weights, subjects, count = NO_WEIGHTS, None, chunk.frame.height
        if self.weights:
            with chunk.places.naming():
                weights = check_weights(chunk.numbers(self.weights), count, self.weights)
        if column := self.groups or self.subjects:
            subjects = subject_names(chunk.text(column), count)
        classes, codes = self._labels(chunk)
        self.source.note(chunk.notes)
        return Batch(schema, values, classes, codes, weights, subjects, self.origins.of(chunk))

    def _labels(self, chunk: Chunk) -> tuple[tuple[Label, ...], np.ndarray]:
        found = _spelt(self.labels, chunk)
        if not self._numbered:
            return label_codes(found)
        odd = [
            text is not None and not re.fullmatch(r"[-+]?[0-9]{1,18}", text)
            for text in found.values
        ]
        if any(odd):
            codes = found.codes(np.arange(len(odd), dtype=np.int32))
            row = int(np.array(odd)[codes].argmax())
            raise DataError(
                f"{chunk.places.of(row)}, column {self.target!r}: the classes so far were whole "
                f"numbers, and this is {found.values[codes[row]]!r}. Correct it, or add "
                f"--categorical {self.target!r}."
            )
        return label_codes(found._replace(values=[text and int(text) for text in found.values]))

    def identifiers(self) -> dict[str, list[str | None]]:
        """The cells of the first two columns that name the rows of a small table."""
        chunks = self.source.head(SURVEY_ROWS)
        return {name: survey(chunks, name).cast(pl.String).to_list() for name in self._naming}


def _spelt(spelling: Spelling, chunk: Chunk) -> Distinct:
    typed = chunk.frame[spelling.name]
    return spelling.distinct(typed if typed.dtype == pl.String else chunk.text(spelling.name))


def _is_prose(head: list[Chunk], name: str) -> bool:
    return are_prose(survey(head, name).drop_nulls().head(2_000).cast(pl.String).to_list())


def _named(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    return pick([pattern for pattern in split_list(patterns, names) if "*" not in pattern], names)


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
