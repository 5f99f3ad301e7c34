"""One table from one or more files, folders or standard input."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self, TypeVar
from urllib.parse import unquote

import polars as pl

from culmen import forks
from culmen.errors import DataError, listing
from culmen.files import formats
from culmen.files.chunk import Chunk, OpenFile, Options, Piece
from culmen.files.header import unnamed
from culmen.tables.schema import match

T = TypeVar("T")

BLOCK_BYTES = 8 << 20
SMALL_BYTES = 32 << 20
"""A table up to this size is held in memory; a larger one is read again for each pass."""
_HEAD_BYTES = 16 << 20

_HIDDEN = (".", "_", "~$")
"""How the names of bookkeeping files begin, such as the lock on an open workbook."""


class _File(NamedTuple):
    path: Path
    name: str
    folders: dict[str, str | None]
    """Columns that stand in the path, as in year=2008/part-0.parquet."""


class _Aligned(NamedTuple):
    """A piece with the table's own column names, in the table's order."""

    piece: Piece
    names: dict[str, str]
    """From the table's names to the file's."""
    folders: dict[str, str | None]

    @property
    def size(self) -> int:
        return self.piece.size

    def parse(self, numbers: Collection[str] = ()) -> Chunk:
        return self.align(self.piece.parse({self.names[name] for name in numbers}))

    def align(self, chunk: Chunk) -> Chunk:
        frame, old = chunk.frame, chunk.notation
        columns = {
            key: pl.repeat(value, frame.height, dtype=pl.String, eager=True)
            for key, value in self.folders.items()
        }
        columns |= frame.to_dict()
        marks, units = (
            {name: table[theirs] for name, theirs in self.names.items() if theirs in table}
            for table in (old.marks, old.units)
        )
        return chunk._replace(
            frame=pl.DataFrame({name: columns[theirs] for name, theirs in self.names.items()}),
            notation=old._replace(marks=marks, units=units),
        )


class Files:
    """A table in files. `wanted` names some of its columns, which helps to find the header."""

    def __init__(
        self, paths: Sequence[str | os.PathLike[str]], options: Options, wanted: Sequence[str] = ()
    ) -> None:
        forks.require_polars()
        self.options, self.wanted = options, wanted
        self.notes: dict[str, None] = {}
        self.progress: Callable[[float], None] = lambda share: None
        self._stack = ExitStack()
        try:
            self._files = [file for path in paths for file in self._expand(os.fspath(path))]
            if not self._files:
                raise DataError("Name at least one file.")
            self.name = ", ".join(dict.fromkeys(map(_shown, paths[:3])))
            if len(paths) > 3:
                self.name += " ..."
            self._first = self._open(self._files[0])
            self.names = tuple(dict.fromkeys([*self._first.names, *self._files[0].folders]))
            self.row_labels: frozenset[str] = self._first.row_labels
            """The columns that the file itself calls its index. They are among `names`."""
            self.repeats: dict[str, tuple[str, ...]] = self._first.repeats
            """From a name that the header repeats to those columns' own names in `names`."""
            self.note(
                f"The name {name!r} is repeated, so its columns are called {listing(columns)}."
                for name, columns in self.repeats.items()
            )
            self._start()
        except BaseException:
            self._stack.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._files]

    def with_repeats(self, names: Iterable[str]) -> list[str]:
        """The columns that a user's names stand for: all of them, where the header repeats one."""
        return list(
            dict.fromkeys(column for name in names for column in self.repeats.get(name, [name]))
        )

    def note(self, notes: Iterable[str]) -> None:
        self.notes.update(dict.fromkeys(notes))

    def _expand(self, name: str) -> list[_File]:
        path = Path(name)
        if name != "-" and path.is_dir():
            return _folder(path)
        if set(name) & set("*?") and not path.exists():
            return [file for found in _matches(name) for file in self._expand(found)]
        if name != "-" and (path.is_file() or not path.exists()):
            return [_File(path, name, {})]
        # A pipe can be read only once, and from its start.
        copy = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="culmen")), "in")
        with copy.open("wb") as out, ExitStack() as stack:
            pipe = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
            shutil.copyfileobj(pipe, out, 1 << 20)
        return [_File(copy, _shown(name), {})]

    def _open(self, file: _File) -> OpenFile:
        part = formats.opener(file.path, file.name)(file.path, file.name, self.options, self.wanted)
        self.note(part.notes)
        return part

    def _start(self) -> None:
        """Read a small table whole, and the beginning of a large one."""
        pieces, size = [], 0
        self.small = True
        for piece in self.pieces():
            pieces.append(piece)
            if (size := size + piece.size) > SMALL_BYTES:
                self.small = False
                break
        self._held = [self.parse(piece) for piece in pieces] if self.small else []
        if self.small:
            void = {
                name
                for j, name in enumerate(self.names)
                if name == unnamed(j)
                and all(chunk.text(name).is_null().all() for chunk in self._held)
            }
            self.names = tuple(name for name in self.names if name not in void)
            self._held = [
                chunk._replace(frame=chunk.frame[list(self.names)]) for chunk in self._held
            ]

    def pieces(self, size: int | None = None) -> Iterator[Piece]:
        """The unparsed table, from its start."""
        sizes = [file.path.stat().st_size + 1 for file in self._files]
        done, total = 0, sum(sizes)
        for file, weight in zip(self._files, sizes, strict=True):
            part = self._open(file) if done else self._first
            # pandas stores an index only where it is no plain range, so parts differ in that.
            absent = dict.fromkeys(self.row_labels.difference(part.names))
            folders = absent | file.folders
            names = self._align(file, (*part.names, *folders), part.row_labels)
            for piece, share in part.pieces(size or BLOCK_BYTES):
                self.progress((done + share * weight) / total)
                yield _Aligned(piece, names, folders)
            done += weight

    def _align(self, file: _File, header: Sequence[str], spare: frozenset[str]) -> dict[str, str]:
        places = match(self.names, header)
        names = {
            name: header[j] for name, j in zip(self.names, places, strict=True) if j is not None
        }
        used = spare.union(names.values())
        extra = [name for j, name in enumerate(header) if name not in used and name != unnamed(j)]
        if odd := [name for name in self.names if name not in names] + extra:
            raise DataError(
                f"{file.name} and {self._files[0].name} must have the same columns, but only one "
                f"has {listing(odd)}."
            )
        return names

    def parse(self, piece: Piece, numbers: Collection[str] = ()) -> Chunk:
        chunk = piece.parse(numbers)
        self.note(chunk.notes)
        return chunk

    def chunks(self, numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Every row in order, in one chunk or more. Reading and parsing run ahead of the caller."""
        if self.small:
            return iter(self._held)
        # Cells that stay text take twice the memory of numbers.
        size = BLOCK_BYTES if 2 * len(numbers) > len(self.names) else BLOCK_BYTES // 2
        return ahead(self.parse(piece, numbers) for piece in ahead(self.pieces(size)))

    def head(self, rows: int) -> list[Chunk]:
        """All of a small table, or the first `rows` rows of a large one."""
        if self.small:
            return self._held
        found, size = [], 0
        for piece in self.pieces(min(BLOCK_BYTES, 1 << 20)):
            chunk = self.parse(piece)
            found.append(chunk._replace(frame=chunk.frame.head(rows)))
            rows, size = rows - chunk.frame.height, size + piece.size
            if rows <= 0 or size > _HEAD_BYTES:
                break
        return found


def _shown(path: str | os.PathLike[str]) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def _folder(folder: Path) -> list[_File]:
    """The tables under a folder, with part-2 before part-10."""
    files = []
    for path in folder.rglob("*"):
        steps = path.relative_to(folder).parts
        hidden = any(step.startswith(_HIDDEN) for step in steps)
        if not hidden and formats.ENDINGS.search(path.name) and path.is_file():
            pairs = [map(unquote, step.split("=", 1)) for step in steps[:-1] if "=" in step]
            keys = {
                key: None if text == "__HIVE_DEFAULT_PARTITION__" else text for key, text in pairs
            }
            files.append(_File(path, str(path), keys))
    if not files:
        raise DataError(f"The folder {folder} holds no {formats.NAMES} file.")
    return sorted(files, key=lambda file: _natural(file.name))


def _matches(pattern: str) -> list[str]:
    """What * and ? stand for, where no shell has said, as on Windows. Brackets are plain text."""
    found = glob.glob(pattern.replace("[", "[[]"))
    if not (found := [name for name in found if not Path(name).name.startswith(_HIDDEN)]):
        raise DataError(f"No file matches {pattern}.")
    return sorted(found, key=_natural)


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made on another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1, thread_name_prefix="culmen-read") as pool:
        coming = pool.submit(list, islice(items, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(items, 1))
            yield made.pop()
