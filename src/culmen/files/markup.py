"""What a sheet holds that fastexcel does not report: merged cells, and failures in an xls file."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,9}):[A-Z]{1,3}(\d{1,9})["']""")
_OVERLAP = 256
"""Bytes that one block shares with the next, so that no tag is lost between them."""


class Merge(NamedTuple):
    """The first column of a merged cell, and its rows. All count from 0."""

    column: int
    start: int
    stop: int


class Markup(NamedTuple):
    merges: list[Merge]
    failures: dict[int, dict[int, str]]
    """The text of each failed formula, by column and row."""


def blocks(archive: zipfile.ZipFile, member: zipfile.ZipInfo | str) -> Iterator[bytes]:
    """A member in overlapping blocks, since a sheet's XML is many times the size of its cells."""
    tail = b""
    with archive.open(member) as file:
        while data := file.read(1 << 22):
            yield tail + data
            tail = data[-_OVERLAP:]


def column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return int(sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters))))


def of_xlsx(path: Path, title: str) -> Markup:
    with zipfile.ZipFile(path) as archive:
        member = _sheet_member(archive, title)
        data = blocks(archive, member) if member else ()
        found = {merge for block in data for merge in _MERGE.findall(block)}
    merges = [Merge(column_number(at) - 1, int(top) - 1, int(end)) for at, top, end in found]
    return Markup(sorted(merges), {})


def _sheet_member(archive: zipfile.ZipFile, title: str) -> str | None:
    """Where a sheet's XML is; `None` in the binary and OpenDocument kinds of workbook."""
    members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    if "xl/workbook.xml" not in members:
        return None
    book, links = (
        ElementTree.fromstring(archive.read(members[name]))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == title)
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return members.get(posixpath.normpath(posixpath.join("/xl", target.lower()))[1:])


def of_xls(path: Path, title: str) -> Markup:
    import xlrd

    # Its remarks on a file would go to standard output, where the results are.
    book = xlrd.open_workbook(
        file_contents=path.read_bytes(), logfile=io.StringIO(), formatting_info=True, on_demand=True
    )
    sheet = book.sheet_by_name(title)
    failures: dict[int, dict[int, str]] = {}
    for i in range(sheet.nrows):
        for j, kind in enumerate(sheet.row_types(i)):
            if kind == xlrd.XL_CELL_ERROR:
                failures.setdefault(j, {})[i] = xlrd.error_text_from_code[sheet.cell_value(i, j)]
    return Markup([Merge(at, start, stop) for start, stop, at, _ in sheet.merged_cells], failures)
