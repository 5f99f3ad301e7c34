"""Columns of text, each a bag of words drawn from its class's distribution."""

from __future__ import annotations

from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np

from culmen import limits
from culmen.errors import DataError
from culmen.expr.graph import Cells, Value
from culmen.families.base import expect, named, new_scores, placed
from culmen.families.density import Cases, Tailless
from culmen.families.family import COUNTS, Family
from culmen.families.multinomial import Multinomial, Totals
from culmen.families.summary import BlockSummary, Context, Estimate, Placement
from culmen.tables.batch import Batch
from culmen.tables.documents import Bags, Documents
from culmen.tables.schema import Record
from culmen.tables.values import NOT_GIVEN, SparseRows, Values

FEWEST_ROWS = 3
"""A word in fewer rows is not kept: it says little, and may be somebody's name."""


def bags_of(values: Values, j: int) -> tuple[Bags, np.ndarray]:
    """The words of the documents, and which of those each row of a text column has."""
    places = Documents.places(values.select(np.array([j])).dense()[:, 0])
    if values.documents is None and places.any():
        raise ValueError("These cells have lost the documents that they stand for.")
    return (values.documents or Documents.of([])[0]).bags, places


def rows_with(bags: Bags, documents: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How many rows have each word, whatever they weigh above 0."""
    counts = bags.counts
    rows = np.bincount(documents, weights > 0, counts.shape[0])
    return np.bincount(counts.indices, np.repeat(rows, np.diff(counts.indptr)), counts.shape[1])


class Vocabulary(Record, frozen=True):
    """Sorted words, and a density of their counts."""

    words: tuple[str, ...]
    density: Multinomial

    @cached_property
    def _hashes(self) -> tuple[np.ndarray, np.ndarray]:
        import polars as pl

        hashes = pl.Series(self.words, dtype=pl.String).hash().to_numpy()
        return hashes[order := np.argsort(hashes)], order

    def counts(self, values: Values, j: int) -> SparseRows:
        """Of its own words. Any other is passed over."""
        from scipy.sparse import csr_array

        (bags, documents), (known, order) = bags_of(values, j), self._hashes
        hashes, counts = bags.words.hash().to_numpy(), bags.counts[documents]
        at = np.minimum(np.searchsorted(known, hashes), len(known) - 1)
        places = np.where(known[at] == hashes, order[at], -1)[counts.indices]
        kept = places >= 0
        parts = counts.data[kept], places[kept], np.append(0, np.cumsum(kept))[counts.indptr]
        return SparseRows(csr_array(parts, (values.count, len(self.words))))

    def telling(
        self, rows: SparseRows, called: np.ndarray, rival: np.ndarray, most: int
    ) -> list[list[tuple[str, float]]]:
        counts, logs = rows.matrix(), self.density.log_probability
        row = np.repeat(np.arange(rows.count), np.diff(counts.indptr))
        odds = logs[called[row], counts.indices] - logs[rival[row], counts.indices]
        odds *= counts.data * self.density.worth(rows.csr())[row]
        order = np.lexsort((-abs(odds), row))
        places, odds = counts.indices[order].tolist(), odds[order].tolist()
        return [
            [(self.words[places[i]], odds[i]) for i in range(start, min(stop, start + most))]
            for start, stop in pairwise(counts.indptr.tolist())
        ]


class Words(Tailless, frozen=True, tag="words"):
    """A vocabulary for each column."""

    vocabularies: tuple[Vocabulary, ...]

    def log_likelihood(self, values: Values, relative: bool = False) -> np.ndarray:
        out = np.zeros_like(new_scores(len(self.vocabularies[0].density.draws), values.count))
        for j, known in enumerate(self.vocabularies):
            out += known.density.log_likelihood(known.counts(values, j))
        return out

    def expression(self, cells: Cells) -> list[Value]:
        raise DataError(
            "This model reads text, which only culmen can split into words. Score it from Python "
            "or with culmen predict, or fit it without the text."
        )

    @property
    def size(self) -> int:
        return 0

    @property
    def is_tempered(self) -> bool:
        """The chance of a whole text is too small to show, and leaves out the unknown words."""
        return True

    def column(self, j: int) -> Words:
        return Words((self.vocabularies[j],))

    def words(
        self, values: Values, called: np.ndarray, rival: np.ndarray, most: int
    ) -> list[list[list[tuple[str, float]]]]:
        each = enumerate(self.vocabularies)
        return [known.telling(known.counts(values, j), called, rival, most) for j, known in each]

    def sample(self, c: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """No text is made up."""
        return np.full((count, len(self.vocabularies)), NOT_GIVEN)

    def drawn(self, cases: Cases, rng: np.random.Generator) -> Words:
        def draw(j: int, known: Vocabulary) -> Vocabulary:
            other = Vocabulary(known.words, known.density.drawn(Cases(cases.seen[:, [j]]), rng))
            vars(other)["_hashes"] = known._hashes
            return other

        return Words(tuple(draw(*pair) for pair in enumerate(self.vocabularies)))

    def check(self, classes: int, width: int) -> None:
        if len(self.vocabularies) != width or not all(known.words for known in self.vocabularies):
            raise ValueError("`vocabularies` needs some words for each column")
        for known in self.vocabularies:
            known.density.check(classes, len(known.words))


class Concordance(Record, frozen=True):
    """One column's sorted words, their counts by class, and the rows that have each."""

    words: tuple[str, ...]
    counts: np.ndarray
    rows: np.ndarray

    @staticmethod
    def of(batch: Batch, j: int) -> Concordance:
        bags, documents = bags_of(batch.values, j)
        rows = rows_with(bags, documents, batch.row_weights)
        if not rows.any():
            return Concordance((), np.zeros((len(batch.classes), 0)), np.zeros(0))
        order, words = bags.sorted
        order, words = order[met := rows[order] > 0], words[met]
        totals = word_totals(batch, bags.counts[documents]).totals
        return Concordance(tuple(words.tolist()), totals[:, order], rows[order])

    def merge(self, other: Concordance) -> Concordance:
        if not (self.words and other.words):
            return self if self.words else other
        words = tuple(sorted({*self.words, *other.words}))
        limits.require(len(words), limits.WORDS, "distinct words", "Fit on a sample of the rows.")
        index = {word: at for at, word in enumerate(words)}
        counts, rows = np.zeros((len(self.counts), len(words))), np.zeros(len(words))
        for part in (self, other):
            places = np.fromiter(map(index.__getitem__, part.words), np.intp, len(part.words))
            counts[:, places] += part.counts
            rows[places] += part.rows
        return Concordance(words, counts, rows)

    @cached_property
    def common(self) -> Concordance:
        kept = self.rows >= FEWEST_ROWS
        return Concordance(
            tuple(compress(self.words, kept.tolist())), self.counts[:, kept], self.rows[kept]
        )


def word_totals(batch: Batch, counts: Any) -> Totals:
    return Totals.of(
        Batch(batch.schema, SparseRows(counts), batch.classes, batch.codes, batch.weights)
    )


class WordCounts(BlockSummary, frozen=True, tag="word counts"):
    """A concordance of each column, and by (class, column) the weight of the rows with any text."""

    columns: tuple[Concordance, ...]
    written: np.ndarray

    @staticmethod
    def of(batch: Batch) -> WordCounts:
        places = range(batch.values.width)
        written = [batch.hide(~(batch.column(j) > 0)).class_weights() for j in places]
        return WordCounts(tuple(Concordance.of(batch, j) for j in places), np.array(written).T)

    @property
    def observed(self) -> np.ndarray:
        return self.written

    def merge(self, other: WordCounts) -> WordCounts:
        both = map(Concordance.merge, self.columns, other.columns)
        return WordCounts(tuple(both), self.written + other.written)

    def place(self, placement: Placement) -> WordCounts:
        old = placement.classes
        moved = (Concordance(one.words, placed(one.counts, old), one.rows) for one in self.columns)
        return WordCounts(tuple(moved), placed(self.written, old))

    def settled(self) -> WordCounts:
        return WordCounts(tuple(one.common for one in self.columns), self.written)

    def estimate(self, context: Context) -> Estimate:
        return self.damped(context, 0.0)

    def damped(self, context: Context, damping: float) -> Estimate:
        found, wordless = [], np.array([not one.common.words for one in self.columns])
        for j in np.flatnonzero(~wordless).tolist():
            words, counts = self.columns[j].common.words, self.columns[j].common.counts
            drawn = Totals(counts, self.written[:, j]).damped(context, damping).density
            assert isinstance(drawn, Multinomial)
            found.append(Vocabulary(words, drawn))
        note = (
            f"Left out, since no word is in {FEWEST_ROWS} rows: {named(context.names, wordless)}."
        )
        density = Words(tuple(found)) if found else None
        return Estimate(density, np.flatnonzero(~wordless), [note] if wordless.any() else [])

    def check(self, classes: int, width: int) -> None:
        expect("written", self.written, (classes, width), 0.0)
        expect("columns", np.zeros(len(self.columns)), (width,))
        for one in self.columns:
            expect("rows", one.rows, (len(one.words),), 0.0)
            if one.words:
                expect("counts", one.counts, (classes, len(one.words)), 0.0)


FAMILY = Family(
    "text", "text as counts of words", COUNTS, (WordCounts,), (Words,), True, is_text=True
)
