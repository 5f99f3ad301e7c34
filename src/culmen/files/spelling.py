"""One spelling for each category and class, however people typed it."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import polars as pl

from culmen import limits
from culmen.errors import DataError, listing
from culmen.files.notation import FAILED
from culmen.files.placeholders import is_placeholder
from culmen.tables import cells
from culmen.tables.categories import UNKNOWN_SEX, are_sexes, is_sex_name, sex_key, spelling_key
from culmen.tables.schema import check_levels, find, fold

SEX_INITIALS = {"m": "male", "f": "female"}
_VOTERS = 10_000
"""The first rows, whose commonest spelling wins. Later categories keep the first one met."""


class Spelling:
    """The spellings of one column. What it makes of a cell does not depend on where chunks end."""

    def __init__(self, head: pl.Series, missing: Sequence[str]) -> None:
        self.name, self.missing = head.name, set(missing)
        self.chosen: dict[str, str] = {}
        self.known: dict[str | None, str | None] = {None: None}
        self.doubtful: set[str] = set()
        votes = Counter(head.head(_VOTERS).drop_nulls().to_list())
        self._key = spelling_key
        self._prepare(list(votes))
        self.learn(text for text, _ in votes.most_common())

    def _prepare(self, texts: list[str]) -> None:
        """Look at the first rows' spellings before any is chosen."""
        if is_sex_name(self.name) or are_sexes(self._certain(texts)):
            self._key = sex_key

    def _certain(self, texts: list[str]) -> list[str]:
        trimmed = (text.strip() for text in texts)
        return [
            text for text in trimmed if text not in self.missing and not self._is_doubtful(text)
        ]

    def learn(self, typed: Iterable[str | None]) -> None:
        """Take in spellings, in the order of the file."""
        for raw in typed:
            if raw is not None and raw not in self.known:
                text = " ".join(unicodedata.normalize("NFC", raw).split())
                if text in FAILED and text not in self.missing:
                    raise DataError(
                        f"Column {self.name!r} holds {text!r}, a formula that failed. Correct it, "
                        f"or add --missing {text!r} to take it as a gap."
                    )
                self.known[raw] = None if text in self.missing else self._choose(text)
        self._check()

    def _check(self) -> None:
        check_levels(self.name, len(self.chosen))

    def _is_doubtful(self, text: str) -> bool:
        return re.fullmatch(r"\w+ ?\?", text) is not None

    def _choose(self, text: str) -> str | None:
        if self._is_doubtful(text):
            self.doubtful.add(text)
            return None
        key = self._key(text)
        return self.chosen.setdefault(key, key if key.lstrip("-").isdigit() else text)

    def distinct(self, column: pl.Series) -> cells.Distinct:
        """A column of text as typed, numbered by its chosen spellings."""
        found = cells.distinct(column.cast(pl.Categorical), 1)
        if any(raw not in self.known for raw in found.values):
            self.learn(column.unique(maintain_order=True).to_list())
        return found._replace(values=[self.known[raw] for raw in found.values])

    def apply(self, column: pl.Series) -> pl.Series:
        """The same as a Categorical."""
        found = self.distinct(column)
        codes = found.codes(np.arange(len(found.values), dtype=np.int32))
        return pl.Series(self.name, found.values, pl.Categorical).gather(codes)

    def notes(self) -> list[str]:
        forms: dict[str, set[str]] = {}
        for raw, chosen in self.known.items():
            if raw is not None and chosen is not None:
                forms.setdefault(chosen, set()).add(raw.strip())
        forms = {chosen: raw - {chosen} for chosen, raw in forms.items() if len(raw) > 1}
        merges = [
            f"{listing(sorted(raw), 3)} as {chosen!r}" for chosen, raw in sorted(forms.items())
        ]
        more = f"; and {len(merges) - 4:,} more" if len(merges) > 4 else ""
        notes = [f"Column {self.name!r}: read {'; '.join(merges[:4])}{more}."] if merges else []
        if self.doubtful:
            shown = listing(sorted(self.doubtful))
            notes.append(f"Column {self.name!r}: doubtful, and so taken as missing: {shown}.")
        return notes


class Labels(Spelling):
    """The spellings of a target. With `classes`, every other label counts as none."""

    def __init__(self, head: pl.Series, missing: Sequence[str], classes: Sequence[str]) -> None:
        self.classes = list(classes)
        self.others: set[str] = set()
        self._short: dict[str, str] = {}
        self._first: set[str] | None = None
        """The lower-case labels of the first rows, if they hold two classes or more."""
        self._spelt_out: dict[str, str] = {}
        super().__init__(head, missing)

    def _prepare(self, texts: list[str]) -> None:
        if len(set(texts) - {"-"}) > 1 and not any(text.startswith("+") for text in texts):
            self.missing.add("-")
        keys = {spelling_key(text).casefold() for text in texts}
        if not self.classes:
            self._prepare_words(texts)
        offered = list(
            {spelling_key(t): t for t in reversed(texts) if not self._is_doubtful(t)}.values()
        )
        for i, name in enumerate(self.classes):
            begun = any(fold(text).startswith(fold(name)) for text in offered)
            if begun and spelling_key(name).casefold() not in keys and not name.isdigit():
                self.classes[i] = offered[find(name, offered, "class", prefix=True)]

    def _prepare_words(self, texts: list[str]) -> None:
        """Find the labels that say "not known", and initials of sexes that are also spelt out."""
        typed = {text.casefold(): text for text in self._certain(texts)}
        named = [text for text in typed.values() if not is_placeholder(text, typed)]
        sexes = are_sexes(named)
        if sexes or is_sex_name(self.name):
            self._key = sex_key
        if sexes:
            self._spelt_out = {k: typed[word] for k, word in SEX_INITIALS.items() if word in typed}
        # Beside a single class, "unknown" has to be the other one.
        if sum(not self._is_unknown(text, typed) for text in typed) > 1:
            self._first = set(typed)

    def _is_unknown(self, text: str, others: Collection[str]) -> bool:
        unsexed = self._key is sex_key and text.casefold() in UNKNOWN_SEX
        return unsexed or is_placeholder(text, others)

    def _check(self) -> None:
        remedy = f"Is {self.name!r} an identifier or a measurement?"
        limits.require(len(self.chosen) + len(self.others), limits.CLASSES, "classes", remedy)

    def _is_doubtful(self, text: str) -> bool:
        return (text.endswith("?") or text.startswith("?")) and text not in self.classes

    def _choose(self, text: str) -> str | None:
        if self._is_doubtful(text):
            return super()._choose(text)
        if self._first and self._is_unknown(text, self._first):
            self.others.add(text)
            return None
        text = self._spelt_out.get(text.casefold(), text)
        key = self._key(text)
        if self.classes:
            same = [name for name in self.classes if name == text]
            same = same or [c for c in self.classes if spelling_key(c).casefold() == key.casefold()]
            if len(same) == 1:
                # A short code takes the user's case; a longer name keeps the file's.
                exact = len(key) <= 2 or sum(spelling_key(c) == key for c in self.classes) > 1
                return self.chosen.setdefault(same[0], same[0] if exact else text)
            self.others.add(text)
            return None
        if (twin := self._short.setdefault(key.casefold(), key)) != key:
            raise DataError(
                f"Column {self.name!r} has both {twin!r} and {key!r}, which may or may not be one "
                f"class. List the classes with --classes: name only {twin!r} among them to merge "
                "the two, or both to keep them apart."
            )
        return super()._choose(text)

    def require_classes(self) -> None:
        """Once every row is read, refuse a class that was asked for and never met."""
        for name in self.classes:
            if name not in self.chosen:
                find(name, sorted({*self.others, *self.chosen.values()} - {name}), "class")

    def notes(self) -> list[str]:
        notes = super().notes()
        shown = listing(sorted(self.others))
        if self.others and self.classes:
            notes.append(f"Not among --classes, and so unlabelled: {shown}.")
        elif self.others:
            notes.append(
                f"Column {self.name!r}: taken as unlabelled: {shown}. If that is a class, list "
                "every class with --classes."
            )
        return notes
