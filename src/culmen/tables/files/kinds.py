"""What each column holds, judged once from its cells and its name."""

import re
import unicodedata
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from culmen.tables.files.notation import DRESSED, FAILED, NO_NUMBER, NUMBER, common_unit

Kind: TypeAlias = Literal["number", "category", "identifier", "date", "free text", "empty"]

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|(19|20)\d\d-(0\d|1[012])"
    rf"|\d\d?\.?[- ]?{_MONTH}([- ,]*\d{{2,4}})?|{_MONTH}[- ]\d\d?(,? \d{{4}})?"
)
_DATE = rf"(?i)^(({_DAY})([ t]+{_CLOCK})?|{_CLOCK})$"

_ID_WORDS = {"id", "uuid", "guid", "identifier", "rowid"}
_MAYBE_ID = {"no", "nr", "num", "number", "ring", "band", "tag", "serial", "index", "row", "name"}
_MAYBE_ID |= {"code", "key", "specimen", "sample", "subject", "individual", "case", "record"}
_SUBJECTS = {
    "ring",
    "band",
    "tag",
    "individual",
    "subject",
    "specimen",
    "bird",
    "animal",
    "patient",
}
_NUMBERED = {"id", "no", "nr", "num", "number", "code"}
_SORTS = {"population", "site", "colony", "region", "island", "location", "locality", "group"}
_SORTS |= {"species", "type", "category", "observer", "treatment", "habitat", "code"}
_REMARKS = r"comment(s|aires?|arios?)?|notes?|remarks?|remarques?|opmerking(en)?|bemerkung(en)?"


class Profile(NamedTuple):
    kind: Kind
    numeric: bool
    """Whether its cells are numbers, whatever they stand for."""
    note: str = ""


def words(name: str) -> list[str]:
    """The lower-case words of a name such as BandNumber or sample_id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.casefold()) or [""]


def profile(column: pl.Series) -> Profile:
    """Judge a column of trimmed text, or one that its file gave a type. Gaps are null."""
    cells = column.drop_nulls()
    if column.dtype.is_temporal():
        return Profile("date", False)
    if column.dtype.is_numeric():
        values = cells.cast(pl.Float64).drop_nans()
        return Profile(_number_kind(values) if len(values) else "empty", True)
    values = cells.cast(pl.Float64, strict=False)
    if values.has_nulls():
        telling = ~cells.is_in(NO_NUMBER + FAILED)
        values, filled = values.filter(telling), cells.filter(telling)
    else:
        filled = cells
    if not len(filled):
        return Profile("empty", True)
    odd = filled.filter(values.is_null())
    odd = odd.filter(~odd.str.contains(NUMBER)) if len(odd) else odd
    if 2 * len(odd) >= len(filled) + (len(filled) < 3):
        some = filled.head(200)
        dressed = some.str.contains(DRESSED).sum() > 0.8 * len(some) and some.n_unique() > 12
        if dressed or common_unit(some.to_list()):
            return Profile("number", True)
        return Profile(_text_kind(cells, len(column)), False)
    known = values.drop_nulls()
    whole = len(known) + len(odd) == len(filled) and bool((known == known.floor()).all())
    if whole and filled.str.contains(r"^0\d+$|^\d{16,}$").any():
        return Profile(_text_kind(cells, len(column)), False)
    kind = _number_kind(known) if whole and len(known) else "number"
    if len(odd) and (kind not in ("number", "category") or _is_named_id(column.name, cells)):
        return Profile("date" if kind == "date" else "identifier", False)
    if len(odd) and whole and known.n_unique() <= min(12, len(known) / 3):
        # Grades such as 1, 2 and 3+, or doubts such as 1?, are no slips of the finger.
        regular = len(odd) >= max(3 * odd.n_unique(), len(filled) / 20)
        if regular or odd.str.contains(r"^\d+\?$").all():
            note = f"Column {column.name!r} holds {odd[0]!r} among its numbers: read as categories."
            return Profile("category", False, note)
    return Profile("number" if len(odd) else kind, True)


def names_subjects(name: str) -> bool:
    """Whether a column's name is like Ring, BandNumber, bird_id or ID."""
    parts = set(words(name))
    return parts <= _SUBJECTS | _NUMBERED and bool(parts & {"id", *_SUBJECTS})


def _is_named_id(name: str, cells: pl.Series) -> bool:
    parts = words(name)
    # Recaptures repeat a ring, which would then give its bird's class away.
    if names_subjects(name) and cells.n_unique() > max(12, len(cells) / 20):
        return True
    if _ID_WORDS & {parts[0], parts[-1]}:
        return True
    hinted = parts[-1] in _MAYBE_ID or parts[-1].endswith("nummer") or parts[0] == "unnamed"
    return hinted and len(cells) >= 5 and cells.n_unique() >= 0.95 * len(cells)


def _number_kind(values: pl.Series) -> Kind:
    """Whole numbers may count the rows, name them, date them or sort them into kinds."""
    parts, count = words(values.name), len(values)
    if not (values == values.floor()).all():
        return "number"

    def within(low: float, high: float) -> bool:
        return bool(values.is_between(low, high).all())

    if (
        (parts[-1] in ("year", "yr") and within(1800, 2200))
        or (parts == ["month"] and within(1, 12))
        or (parts == ["day"] and within(1, 31))
        or ({"date", "datum", "timestamp"} & set(parts) and within(10_000, 1e19))
    ):
        return "date"
    if _is_named_id(values.name, values):
        return "identifier"
    distinct = values.n_unique()
    if len(parts) < 3 and parts[-1] in _SORTS and distinct <= min(30, count / 4) and within(0, 99):
        return "category"
    if distinct >= 10 and (values.diff() == 1).sum() >= 0.85 * (count - 1):
        return "identifier"
    shuffled = distinct == count >= 30 and (values.sort().diff() == 1).sum() == count - 1
    return "identifier" if shuffled else "number"


def _text_kind(cells: pl.Series, rows: int) -> Kind:
    some = cells.gather_every(1 + len(cells) // 2000)
    if some.str.contains(_DATE).sum() >= 0.8 * len(some):
        return "date"
    distinct = cells.n_unique()
    wordy = some.str.count_matches(r"\s+").sum() >= 2 * len(some)
    sparse = 2 * len(cells) < rows and distinct >= 4
    if re.fullmatch(_REMARKS, words(cells.name)[-1]) or (wordy and sparse):
        return "free text"
    # Values that seldom come twice say nothing about a new row.
    if distinct > len(cells) / 2 and (distinct >= 10 or distinct == rows >= 5):
        return "free text" if wordy else "identifier"
    if _is_named_id(cells.name, cells) and (distinct > 12 or 2 * distinct > len(cells)):
        return "identifier"
    return "category"
