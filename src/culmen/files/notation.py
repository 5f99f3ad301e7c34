"""How a file writes numbers and gaps."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from culmen.errors import CellError

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", ".", "?", "#N/A", "<NA>")
NO_NUMBER = ("-", "--", "\u2013", "\u2014", "na", "N/a", "None", "\\N")
"""Gaps among numbers; elsewhere these may be categories."""
FAILED = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
"""What a spreadsheet shows for a formula that failed: no number, no category and no gap."""

_SPACE = " \u00a0\u202f\u2009'\u2019"


def _number(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACE}][0-9]{{3}})+"
    digits = f"(?:(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+\u2212]?{digits}(?:[eE][-+]?[0-9]+)?"


_OTHER = {".": ",", ",": "."}
_WRITTEN = {mark: f"^{_number(mark, other)}$" for mark, other in _OTHER.items()}
_EITHER = f"(?:{_number('.', ',')}|{_number(',', '.')})"
NUMBER = f"^{_EITHER}$"
"""A number with either decimal mark. Python and Polars both read these patterns."""
DRESSED = rf"^[(\[<>~\u2248]? ?{_EITHER}[)\]*?-]?$"
"""A number, perhaps with a mark such as (1.5) or <0.1 that only its writer can explain."""
_TWO_WAYS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_WITH_UNIT = re.compile(rf"([$€£]?) ?{_EITHER} ?(%|€|°?[^\W\d_]{{1,4}}(?:/[^\W\d_]{{1,3}})?|°|)")
_PLAIN = re.compile(NUMBER)


def is_number(cell: str) -> bool:
    return _PLAIN.match(cell) is not None


def is_word(cell: str) -> bool:
    """Whether a trimmed cell is text, and no number, gap or failed formula."""
    return not (cell in MISSING or cell in NO_NUMBER or cell in FAILED or is_number(cell))


def common_unit(cells: Sequence[str]) -> str | None:
    """The unit that most of a column's cells carry beside a number, as in "39.1 mm" or "$5"."""
    filled = {cell for cell in cells if cell not in MISSING}
    found = [_WITH_UNIT.fullmatch(cell) for cell in filled if len(cell) < 40]
    units = Counter(unit for match in found if match and (unit := match[1] or match[2]))
    unit, count = units.most_common(1)[0] if units else (None, 0)
    # A few values such as 2WD and 4WD are categories.
    return unit if count > len(filled) / 2 and count >= min(8, len(cells)) else None


def _evident_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark of most of the cells that can be read in only one way."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    point, comma = (sum(map(bool, map(re.compile(p).match, marked))) for p in _WRITTEN.values())
    return "." if point > comma else "," if comma > point else None


class Notation(NamedTuple):
    """One file's way with numbers, as its first rows and the user's options show it."""

    missing: tuple[str, ...] = MISSING
    marks: Mapping[str, str] = {}
    """The decimal mark of each column that shows one."""
    usual: str | None = "."
    """The mark that those columns agree on."""
    separator: str = ","
    units: Mapping[str, str] = {}
    gaps: tuple[str, ...] = ()
    """The ways of writing a gap that the first rows use."""
    told: str | None = None
    """The mark that the user gave, for columns that do not show their own."""

    @staticmethod
    def of(
        columns: Mapping[str, Sequence[str]],
        separator: str,
        missing: Sequence[str],
        decimal: str | None,
    ) -> Notation:
        marks, units, gaps = {}, {}, set()
        known = (*MISSING, *(text.strip() for text in missing))
        for name, cells in columns.items():
            gaps |= set(cells).intersection(known)
            if 2 * sum(map(is_word, cells[:40])) > sum(cell not in known for cell in cells[:40]):
                if not (unit := common_unit(cells)):
                    continue
                units[name] = unit
                cells = [cell.removeprefix(unit).removesuffix(unit).strip() for cell in cells]
            if mark := _evident_mark(cells):
                marks[name] = mark
        shown = set(marks.values())
        usual = decimal or (shown.pop() if len(shown) == 1 else None)
        return Notation(known, marks, usual, separator, units, tuple(sorted(gaps - {""})), decimal)

    def is_plain(self, name: str) -> bool:
        """Whether a parser that knows only 1234.5 reads a column rightly, if it reads it at all."""
        mark = self.marks.get(name) or self.usual or ("." if self.separator == "," else None)
        return mark == "." and name not in self.units

    def text(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_float():
            column = column.fill_nan(None)
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object):
            cells = [None if cell is None else str(cell) for cell in column.to_list()]
            column = pl.Series(column.name, cells, pl.String)
        text = column.cast(pl.String).str.strip_chars()
        return text.set(text.is_in(self.missing).fill_null(False), None)

    def numbers(self, column: pl.Series, notes: list[str], remedy: str = "") -> pl.Series:
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            values = column.cast(pl.Float64)
        else:
            plain = column.dtype == pl.String and self.is_plain(column.name)
            values = column.cast(pl.Float64, strict=False) if plain else column.clear()
            if not plain or values.null_count() > column.null_count():
                values = self._read(self.text(column), notes, remedy)
        if codes := [float(text) for text in self.missing if re.fullmatch(r"-?\d+\.?\d*", text)]:
            values = values.set(values.is_in(codes).fill_null(False), None)
        return values

    def _read(self, text: pl.Series, notes: list[str], remedy: str) -> pl.Series:
        name = text.name
        cells = text = text.set(text.is_in(NO_NUMBER).fill_null(False), None)
        if unit := self.units.get(name):
            cells = text.str.strip_prefix(unit).str.strip_suffix(unit).str.strip_chars()
            notes.append(f"Column {name!r} is read as numbers, without the {unit!r} beside them.")
        mark = self.marks.get(name) or self._mark(cells, notes)
        simple = cells if mark == "." else cells.str.replace_many([",", "."], [".", "x"])
        values = simple.cast(pl.Float64, strict=False)
        rows = (values.is_null() & cells.is_not_null()).arg_true()
        if not len(rows):
            return values
        odd = cells.gather(rows).str.normalize("NFKC")
        other = _OTHER[mark]
        # Once the other mark has been seen, 1,234 could be meant either way.
        mixable = not odd.str.contains(_TWO_WAYS).any()
        if self.told == other and mixable:
            stray = odd.str.contains(f"^[-+]?[0-9]*[{other}][0-9]+$")
            odd = odd.str.replace(other, mark, literal=True).zip_with(stray, odd)
        if len(bad := (~odd.str.contains(_WRITTEN[mark])).arg_true()):
            row = int(rows[bad[0]])
            problem = "is a formula that failed" if cells[row] in FAILED else "is not a number"
            advice = f"Correct it, or give --missing if it stands for a gap{remedy}."
            if is_number(cells[row]):
                problem = f"does not use the column's decimal mark, {mark!r}"
                if mixable and self.told != other:
                    word = "comma" if other == "," else "point"
                    advice = f"Correct it, or add --decimal {word} to take both marks."
            if cells[row] in FAILED:
                advice = f"Correct it, or add --missing {cells[row]!r} to take it as a gap."
            raise CellError(row, name, f"{text[row][:60]!r} {problem}. {advice}")
        odd = odd.str.replace_all(f"[{other}{_SPACE}]", "")
        odd = odd.str.replace_many([",", "\u2212"], [".", "-"])
        return values.scatter(rows, odd.cast(pl.Float64, strict=False))

    def _mark(self, cells: pl.Series, notes: list[str]) -> str:
        """The decimal mark of a column whose first rows did not show one."""
        doubtful = cells.str.contains(_TWO_WAYS)
        telling = cells.filter(cells.str.contains("[.,]") & ~doubtful).head(200)
        if evident := _evident_mark(telling.to_list()):
            return evident
        if self.told or not doubtful.any():
            return self.usual or "."
        row = int(doubtful.arg_true()[0])
        cell = cells[row]
        written = cell[-4]
        if self.separator == ",":
            # Such files, and a workbook's own numbers, have decimal points whatever else they hold.
            settled = not (self.usual == "," and written == ".")
        else:
            settled = bool(self.usual) or (self.separator != ";" and written == ".")
        if not settled:
            raise CellError(
                row,
                cells.name,
                f"{cell!r} may mean {cell.replace(written, '')} or {cell.replace(',', '.')}. "
                "Say which mark is decimal, with --decimal point or --decimal comma.",
            )
        mark = self.usual or "."
        if written != mark or not (self.usual or self.separator == ","):
            meaning = "is the decimal mark" if written == mark else "separates thousands"
            notes.append(
                f"In column {cells.name!r}, {written!r} {meaning}. If not, give --decimal."
            )
        return mark
