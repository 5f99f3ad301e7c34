"""Columns of text. A cell is the number of its text among the table's documents, or a gap."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.kernels.numbering import Numbering

if TYPE_CHECKING:
    import polars as pl

_WORD = r"\p{Han}|[\w&&\P{Han}]{2,}"
"""Two or more letters or digits, as in scikit-learn; or one Chinese character, having no spaces."""


class Bags:
    """How often each word occurs in each document, as a SciPy CSR matrix of `counts`."""

    def __init__(self, texts: pl.Series) -> None:
        # What lies between spaces repeats so much that it pays to search each only once.
        pieces, in_texts = _counted(texts.str.split(" "))
        lists = pieces.str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
        self.words, in_pieces = _counted(lists)
        self.counts = in_texts @ in_pieces

    @cached_property
    def sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The order of the words, and the words in it."""
        order = self.words.arg_sort()
        return order.to_numpy(), self.words.gather(order).to_numpy()


def _counted(lists: pl.Series) -> tuple[pl.Series, Any]:
    """The distinct items of some lists, and a sparse matrix of how often each list has each."""
    from scipy.sparse import csr_array

    starts = np.append(0, np.cumsum(lists.list.len().to_numpy(), dtype=np.int64))
    items = lists.explode().drop_nulls()
    numbering = Numbering(items.hash().to_numpy(), 1)
    parts = np.ones(len(items)), numbering.codes(), starts
    return items.gather(numbering.firsts), csr_array(parts, (len(lists), len(numbering.firsts)))


class Documents:
    """Texts, of which the first is empty and stands for none.

    To learn from, they are distinct and sorted, so that the order of the rows changes no cell.
    """

    def __init__(self, texts: pl.Series) -> None:
        self.texts, self._lock = texts, threading.Lock()
        self._bags: Bags | None = None

    @staticmethod
    def of(columns: Sequence[pl.Series], ranked: bool = True) -> tuple[Documents, list[np.ndarray]]:
        """The documents of some columns of strings, and the cells of each column.

        Texts that are only to be scored need not be `ranked`.
        """
        import polars as pl

        every = pl.concat([pl.Series([""]), *(column.alias("") for column in columns)])
        every = every.str.strip_chars().fill_null("")
        if ranked:
            ranks = every.rank("dense").to_numpy().astype(np.int64) - 1
            firsts = np.empty(ranks.max() + 1, np.int64)
            firsts[ranks] = np.arange(len(ranks))
            every = every.gather(firsts)
        else:
            ranks = np.arange(len(every)) * (every.str.len_bytes().to_numpy() > 0)
        cells = np.where(ranks[1:] > 0, ranks[1:], np.nan)
        ends = np.cumsum([len(column) for column in columns])[:-1]
        return Documents(every), np.split(cells, ends)

    def __reduce__(self) -> tuple[Any, ...]:
        return Documents, (self.texts,)

    @staticmethod
    def places(cells: np.ndarray) -> np.ndarray:
        return np.asarray(np.nan_to_num(cells).astype(np.int64))

    def at(self, cells: np.ndarray) -> pl.Series:
        return self.texts.gather(self.places(cells))

    @property
    def bags(self) -> Bags:
        with self._lock:  # Each thread that scores a chunk asks for the same.
            if self._bags is None:
                self._bags = Bags(self.texts)
            return self._bags


def are_prose(cells: Sequence[str | None]) -> bool:
    """Whether strings are mostly distinct and of several words, unlike categories."""
    texts = [text for text in cells if text]
    wordy = sum(max(len(text.split()), len(text.encode()) // 12) for text in texts) >= 3 * len(
        texts
    )
    return wordy and 2 * len(set(texts)) > max(len(texts), 20)
