"""What a name hints at. Names settle only what the values leave open."""

import re
import unicodedata

from culmen.tables.roles.survey import Column

_ID_WORDS = {"id", "uuid", "guid", "identifier", "rowid"}
_MAYBE_ID = {"no", "nr", "num", "number", "ring", "band", "tag", "serial", "index", "row", "name"}
_MAYBE_ID |= {"code", "key", "specimen", "sample", "subject", "individual", "case", "record"}
_SUBJECTS = {"ring", "band", "tag", "individual", "subject", "specimen", "bird", "animal"}
_SUBJECTS |= {"patient"}
_NUMBERED = {"id", "no", "nr", "num", "number", "code"}
_SORTS = {"population", "site", "colony", "region", "island", "location", "locality", "group"}
_SORTS |= {"species", "type", "category", "observer", "treatment", "habitat", "code"}
_REMARKS = r"comment(s|aires?|arios?)?|notes?|remarks?|remarques?|opmerking(en)?|bemerkung(en)?"


def words(name: str) -> list[str]:
    """The lower-case words of a name such as BandNumber or sample_id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.casefold()) or [""]


def hints_at_identifier(column: Column) -> bool:
    parts, count, distinct = words(column.name), len(column.cells), len(column.distinct)
    # Recaptures repeat a ring, so it need not be unique.
    if set(parts) <= _SUBJECTS | _NUMBERED and set(parts) & _SUBJECTS:
        return distinct > max(12, count / 20) or (count >= 5 and distinct >= 0.95 * count)
    if _ID_WORDS & {parts[0], parts[-1]}:
        return True
    hinted = parts[-1] in _MAYBE_ID or parts[-1].endswith("nummer") or parts[0] == "unnamed"
    return hinted and count >= 5 and distinct >= 0.95 * count


def hints_at_date(column: Column) -> bool:
    """Of whole numbers."""
    parts, low, high = words(column.name), column.distinct[0], column.distinct[-1]
    if parts[-1] in ("year", "yr"):
        return bool(low >= 1800 and high <= 2200)
    if parts in (["month"], ["day"]):
        return bool(low >= 1 and high <= (12 if parts == ["month"] else 31))
    return bool({"date", "datum", "timestamp"} & set(parts)) and bool(low >= 10_000)


def hints_at_category(column: Column) -> bool:
    """Of whole numbers: a few small ones may as well be counts as codes."""
    parts, distinct = words(column.name), column.distinct
    few = len(distinct) <= min(30, len(column.cells) / 4)
    small = bool(distinct[0] >= 0 and distinct[-1] <= 99)
    return len(parts) < 3 and parts[-1] in _SORTS and few and small


def hints_at_remarks(column: Column) -> bool:
    return re.fullmatch(_REMARKS, words(column.name)[-1]) is not None
