"""Finding the column names among a file's first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count, pairwise, zip_longest
from typing import NamedTuple

from culmen import limits
from culmen.errors import listing
from culmen.files.notation import MISSING, is_number, is_word
from culmen.tables.schema import fold

HEAD_ROWS = 200
ROW_NAMES = "row name"
_UNIT = re.compile(
    r"[(\[].+[)\]]|.*[%\u2030\u00b0].*|\w{1,4}/\w{1,4}|[kcdm\u00b5\u03bcun]?(m\^?[23\u00b2\u00b3]?|[gls])|"
    r"mL|pp[mbt]|cps|k?Hz|[kMh]Pa|mV|dB|deg|in|ft|oz|lbs?|sec|min|h|hrs?|days?|years?|yrs?|grams?|px"
)
"""Case matters, since Mg, S and Cm are names."""


class Heading(NamedTuple):
    """The rows above the records as they were typed, by which to know them if they come again."""

    names: tuple[str, ...] = ()
    """Empty if a record could look the same."""
    others: tuple[tuple[str, ...], ...] = ()
    titles: int = 0
    """How many of the others stand above the names."""


class Header(NamedTuple):
    """Where a table begins. Rows count from 0."""

    cells: list[str]
    row: int
    body: int
    hits: int
    """How many of the wanted names it holds."""
    notes: list[str]
    heading: Heading
    row_labels: frozenset[str]

    def names(self, file: str) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
        """A name of its own for each column, and those that stand for each repeated name."""
        limits.require(len(self.cells), limits.FILE_COLUMNS, f"columns in {file}", "Transpose it?")
        typed = [" ".join(cell.split()) or unnamed(j) for j, cell in enumerate(self.cells)]
        taken, names = set(typed), []
        given: dict[str, list[str]] = {}
        for name in typed:
            columns = given.setdefault(name, [])
            numbered = (f"{name} ({n})" for n in count(len(columns) + 1))
            columns.append(next(new for new in numbered if new not in taken) if columns else name)
            taken.add(columns[-1])
            names.append(columns[-1])
        return tuple(names), {
            name: tuple(columns) for name, columns in given.items() if len(columns) > 1
        }

    def columns(self, rows: Sequence[Sequence[str]], names: Sequence[str]) -> dict[str, list[str]]:
        """The cells of `rows` that lie under each name."""
        body = rows[self.body :]
        return {name: [row[j] for row in body if j < len(row)] for j, name in enumerate(names)}


def unnamed(j: int) -> str:
    return f"unnamed {j + 1}"


def find_header(rows: Sequence[list[str]], wanted: Sequence[str]) -> Header | None:
    """The header among trimmed rows: the one with the wanted names, or else the fullest."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        return None
    numeric = _numeric_columns([rows[i] for i in filled[len(filled) // 2 :]][-20:])
    counts = {i: sum(map(bool, rows[i])) for i in filled}
    most = sorted(counts.values())[len(counts) * 3 // 4]
    first = next(i for i in filled if 2 * counts[i] > most)

    def has_words(i: int) -> bool:
        over = [cell for j, cell in enumerate(rows[i]) if j in numeric]
        return any(map(is_word, over)) and not any(map(is_number, over))

    # A heading counts once, however many tables were pasted together.
    once = {tuple(rows[i]) if has_words(i) else i: i for i in filled}.values()
    seen = Counter((j, cell) for i in once for j, cell in enumerate(rows[i]) if cell)
    keys = {fold(name) for name in wanted}

    def unlike_data(i: int) -> bool:
        """Words stand over the numbers, and nothing in the row comes again in its column."""
        if numeric and not has_words(i):
            return False
        # A cell that is merged down may hold its name in both rows.
        twice = set(enumerate(rows[i - 1])) if numeric and i else set()
        return all(
            seen[pair] == 1 + (pair in twice) for pair in enumerate(rows[i]) if is_word(pair[1])
        )

    def merit(i: int) -> tuple[int, int]:
        named = set(rows[i]) - {""}
        corner = not rows[i][0] and len(named) > 1
        return len(keys & set(map(fold, named))) if keys else 0, len(named) + corner

    others = [i for i in filled[:50] if i != first and unlike_data(i)]
    # A title may hold a wanted name, but it does not span the table.
    at = max([first, *(i for i in others if i > first)], key=merit)
    top, cells, notes = at, list(rows[at]), []
    for upper in (at - 1, at):
        two = upper in filled and upper + 1 in filled and numeric and unlike_data(upper + 1)
        if two and (
            joined := _above_units(rows[upper], rows[upper + 1], numeric)
            or _joined(rows[upper], rows[upper + 1])
        ):
            top, at, cells = upper, upper + 1, joined
            break
    body, below = at + 1, [i for i in filled if i > at]
    if top > filled[0]:
        notes.append("the rows above the column names are left out")
    if numeric and len(below) > 1 and below[0] in others and _is_units(rows[below[0]], numeric):
        body = below.pop(0) + 1
        units = [cell for cell in dict.fromkeys(rows[body - 1]) if cell]
        notes.append(f"the row under the column names is taken as units ({listing(units, 4)})")
    if not wanted and numeric and all(j < len(cells) and is_number(cells[j]) for j in numeric):
        notes.append("the first row is taken as column names, though it holds numbers")
    heading = Heading()
    records = [rows[i] for i in below if rows[i] != rows[at]]
    if has_words(at) or not _holds_any(records, rows[at]):
        lines = tuple(tuple(rows[i]) for i in filled if i < body and i != at)
        heading = Heading(tuple(rows[at]), lines, filled.index(at))
    row_labels = frozenset([ROW_NAMES] if _has_row_names(cells, records) else [])
    cells = [*row_labels, *cells]
    hits = len(keys & {fold(cell) for cell in cells if cell})
    return Header(cells, at, body, hits, notes, heading, row_labels)


def _holds_any(records: Sequence[list[str]], names: list[str]) -> bool:
    """Whether a table with no numbers to tell them by may have a record that equals its names."""
    words = {name.lower() for name in names if name}
    if len(words) < 2 or not all(map(is_word, words)):
        return True
    return any(cell.lower() in words for row in records for cell in row)


def _above_units(upper: list[str], lower: list[str], numeric: set[int]) -> list[str] | None:
    """The names, where those of columns that have no unit were typed in the row of units."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    both = [pair for j, pair in enumerate(pairs) if j in numeric and all(pair)]
    overs, unders = [over for over, _ in both], [under for _, under in both]

    def are_units(cells: list[str]) -> bool:
        known = sum(_UNIT.fullmatch(cell) is not None for cell in cells)
        return 2 * known > len(cells) or (len(cells) > 2 and len(set(cells)) == 1)

    dropped = [under for over, under in pairs if not over and is_word(under)]
    named = any(not _UNIT.fullmatch(cell) and fold(cell).strip(":s") != "unit" for cell in dropped)
    if named and are_units(unders) and not are_units(overs) and len(set(overs)) == len(overs):
        return [over or under for over, under in pairs]
    return None


def _joined(upper: list[str], lower: list[str]) -> list[str] | None:
    """The names in a header of two rows, where some cells are merged down and some across."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    down = any(over and not under for over, under in pairs)
    across = any(all(left) and right[1] and not right[0] for left, right in pairwise(pairs))
    if not (down and across) or any(map(is_number, lower)):
        return None
    counts = Counter(under or over for over, under in pairs)
    spans = [pairs[0][0]]
    for over, _ in pairs[1:]:
        spans.append(over or spans[-1])
    # Bill over length and depth, beside Wing over length: the lower names alone will not do.
    vague = {spans[j] for j, under in enumerate(lower) if under and counts[under] > 1}
    return [
        f"{span} {under}".strip() if under and span in vague else under or over
        for span, (over, under) in zip(spans, pairs, strict=True)
    ]


def _numeric_columns(rows: Sequence[list[str]]) -> set[int]:
    numbers = Counter(j for row in rows for j, cell in enumerate(row) if is_number(cell))
    words = Counter(j for row in rows for j, cell in enumerate(row) if is_word(cell))
    return {j for j, count in numbers.items() if count >= words[j]}


def _is_units(row: list[str], numeric: set[int]) -> bool:
    """A mistyped first record has digits, or a label and a single word among its numbers."""
    over = [cell for j, cell in enumerate(row) if j in numeric and cell not in MISSING]
    beside = [cell for j, cell in enumerate(row) if j not in numeric and is_word(cell)]
    has_number = any(cell[0].isdigit() and not cell.startswith("1/") for cell in over)
    return not has_number and (not beside or len(set(over)) > 1)


def _has_row_names(cells: list[str], body: list[list[str]]) -> bool:
    """R writes no name over its row names, which are all different."""
    if not body or any(len(row) != len(cells) + 1 for row in body):
        return False
    firsts = {row[0] for row in body if not is_number(row[0]) or row[0].isdigit()}
    return len(firsts) == len(body) and any(row[-1] for row in body)
