"""Telling a file's format from its first bytes."""

import bz2
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from culmen.errors import DataError
from culmen.files.chunk import OpenFile, Options
from culmen.files.delimited import DelimitedFile
from culmen.files.labelled import SpssFile, StataFile
from culmen.files.parquet import ParquetFile
from culmen.files.workbook import OldWorkbook, Workbook

Opener: TypeAlias = Callable[[Path, str, Options, Sequence[str]], OpenFile]

NAMES = "CSV, Excel, Parquet, SPSS or Stata"
ENDINGS = re.compile(r"(?i)\.(xlsx?|parquet|pq|z?sav|dta|(csv|tsv|tab|txt|dat|part)(\.gz)?)$")
"""Of the files in a folder that are taken for tables."""

_HEAD_BYTES = 1 << 16
"""Enough for the comments that open an ARFF file."""
_READ: dict[bytes, Opener] = {
    rb"PK\x03\x04": Workbook,
    rb"\xd0\xcf\x11\xe0": OldWorkbook,
    # A column may be named PAR1, so a byte that is no text has to follow.
    rb"PAR1.{0,3}[\x00-\x08\x0e-\x1f\x7f-\xa0]": ParquetFile,
    rb"\$FL[23]@\(#\)": SpssFile,
    # Before Stata 13: the release, the byte order, and a 1.
    rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01": StataFile,
}
_PACKED: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_TO_CSV = 'In R, run write.csv({}, "table.csv", row.names = FALSE), and give table.csv.'
_UNREAD = {
    rb"X\n\0\0\0[\x02\x03]|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n": (
        "an R data file (rds)",
        _TO_CSV.format("readRDS({path})"),
    ),
    rb"RD[XA][23]\r?\n[XA]\r?\n": (
        "an R workspace (RData)",
        _TO_CSV.format("Filter(is.data.frame, mget(load({path})))[[1]]"),
    ),
    rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\n]*+\n)*+@relation\s": (
        "a Weka file (ARFF)",
        "Open it in Weka's Explorer, press Save, and choose the type CSV.",
    ),
    rb"ARROW1\0\0": (
        "an Arrow or Feather file",
        'In Python, run polars.read_ipc({path}).write_parquet("table.parquet").',
    ),
}
"""Formats that would otherwise be taken for faulty text, and the way from each to one we read."""


def opener(path: Path, name: str) -> Opener:
    """What reads a file, or an error that names its format."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    for magic, kind in _READ.items():
        if re.match(magic, head, re.DOTALL):
            return kind
    unpack = next((unpack for magic, unpack in _PACKED.items() if re.match(magic, head)), None)
    if unpack:
        # Damage is reported by whatever goes on to read the file.
        with suppress(OSError, EOFError, zlib.error, lzma.LZMAError), unpack(path) as stream:
            head = stream.read(_HEAD_BYTES)
    for magic, (what, advice) in _UNREAD.items():
        if re.match(magic, head):
            quoted = json.dumps(name, ensure_ascii=False)
            raise DataError(
                f"{name} is {what}, which culmen does not read. {advice.format(path=quoted)}"
            )
    if unpack not in (None, gzip.open):
        raise DataError(f"{name} is packed with bzip2 or xz. Unpack it, or pack it with gzip.")
    return DelimitedFile
