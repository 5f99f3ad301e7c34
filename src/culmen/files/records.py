"""Cutting delimited text into blocks of whole records, without parsing it."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from culmen import limits
from culmen.errors import DataError

_QUOTE, _NEWLINE = ord('"'), ord("\n")
_LONE_RETURN = re.compile(rb"\r(?=[^\n])")
_QUOTED = rb'"(?:[^"]++|"")*+'


class Reader(NamedTuple):
    read: Callable[[int], bytes]
    share: Callable[[], float]
    """How much of the file has been read."""


def not_text(place: str, encoding: str | None) -> DataError:
    return DataError(
        f"{place}: this is not {encoding or 'UTF-8'} text. Name the encoding with --encoding, such "
        "as cp1252 (Excel's CSV on Windows) or utf-16 (its Unicode text)."
    )


@contextmanager
def open_text(path: Path, name: str, encoding: str | None) -> Iterator[Reader]:
    """Read a file, gzipped or not, as UTF-8 bytes."""
    with path.open("rb") as file:
        size = max(path.stat().st_size, 1)
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            stream = io.TextIOWrapper(stream, encoding, newline="") if encoding else stream
        except LookupError:
            raise DataError(f"--encoding {encoding!r} is not a text encoding.") from None

        def read(count: int) -> bytes:
            try:
                # Ending on a line end spares the copies that carry half a line over.
                data = stream.read(count) + stream.readline(min(count, 1 << 16))
                return data.encode() if isinstance(data, str) else data
            except UnicodeError:
                raise not_text(name, encoding) from None
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise DataError(f"{name} is a damaged or incomplete gzip file: {error}.") from None

        yield Reader(read, lambda: file.tell() / size)


def unify_line_ends(data: bytes) -> bytes:
    """Turn each CR that is not part of a CRLF into LF. One at the very end must wait for more."""
    return _LONE_RETURN.sub(b"\n", data) if b"\r" in data else data


def where(data: bytes, byte: int) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == byte)


def count(data: bytes, byte: int) -> int:
    # Unlike bytes.count, this lets other threads run.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte))


def outside_quotes(data: bytes, places: np.ndarray) -> np.ndarray:
    """Which of some places in well-quoted text lie outside any quotes."""
    if b'"' not in data:
        return np.ones(len(places), bool)
    return np.asarray(np.searchsorted(where(data, _QUOTE), places) % 2 == 0)


def well_quoted(data: bytes, separator: str) -> bytes:
    """The same lines, with quotes only around whole fields, which is all that Polars can read.

    People also write inches (5"), and spaces between a separator and a quote.
    """
    if separator == " ":
        data = re.sub(rb'(?m)(%s")|^ +| +(?=\r?$)|( ) +' % _QUOTED, rb"\1\2", data)
    if b'"' not in data:
        return data
    array, quotes = np.frombuffer(data, np.uint8), where(data, _QUOTE)
    edge = np.zeros(256, bool)
    edge[[ord(separator), _QUOTE, _NEWLINE, ord("\r")]] = True
    # Text ends with a line end, so index -1 stands rightly for what precedes the first byte.
    if edge[array[quotes[::2] - 1]].all() and edge[array[quotes[1::2] + 1]].all():
        return data
    parts = {b"s": re.escape(separator.encode()), b"q": _QUOTED}
    field = (
        rb'(?<![^%(s)s\n])(?: *+(%(q)s") *(?=[%(s)s\r\n])| *+(%(q)s\Z)'
        rb'|[^%(s)s\n"]*+"[^%(s)s\r\n]*+)'
    ) % parts
    return re.sub(field, lambda m: m[1] or m[2] or b'"%s"' % m[0].replace(b'"', b'""'), data)


def blocks(
    reader: Reader, name: str, separator: str, skip: int, size: int
) -> Iterator[tuple[bytes, range, bool]]:
    """After `skip` lines: whole records, their lines, and whether they are the last."""
    rest, line, data = b"", 1, reader.read(max(size, 4)).removeprefix(b"\xef\xbb\xbf")
    while True:
        ahead = reader.read(size)
        data = unify_line_ends(rest + data if rest else data)
        if not ahead:
            data = data.rstrip(b"\r\n\x1a").removesuffix(b"\n```") + b"\n"
        start = 0
        while line <= skip and (found := data.find(b"\n", start)) >= 0:
            start, line = found + 1, line + 1
        end = max(data.rfind(b"\n") + 1, start)
        block, rest = well_quoted(data[start:end], separator), data[end:]
        if b'"' in block and count(block, _QUOTE) % 2:
            ends = where(block, _NEWLINE)
            whole = ends[outside_quotes(block, ends)]
            end = int(whole[-1]) + 1 if len(whole) else 0
            block, rest = block[:end], block[end:] + rest
        following = line + count(block, _NEWLINE)
        if rest and (not ahead or len(rest) > limits.LINE_BYTES):
            if b"\n" in rest:
                raise DataError(f"{name}, line {following}: a quote opens and never closes.")
            raise long_line(f"{name}, line {following}")
        if block or not ahead:
            yield block, range(line, following), not ahead
        if not ahead:
            return
        data, line = ahead, following


def long_line(place: str) -> DataError:
    return DataError(
        f"{place}: the line is longer than the limit of {limits.LINE_BYTES >> 20} MB. "
        "Is this a table?"
    )
