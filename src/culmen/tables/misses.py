"""Columns that may be a model's own under other names."""

import re
from collections import Counter
from collections.abc import Sequence

from culmen.errors import DataError, listing
from culmen.tables.schema import fold, nearest

_COMPARED = 100
"""Each absent name is held against every spare one, and a few misses make the point."""
_STEM = 4
"""Fewer letters begin too many words to count, unless they stand as a word of their own."""
_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[^\W\d])|(?<=[^\W\d])(?=\d)")


def refuse_near_misses(absent: Sequence[str], spare: Sequence[str]) -> None:
    """Scoring without a column that is there after all would give worse answers, and no error."""
    misses = _near_misses(absent[:_COMPARED], spare)
    if len(misses) == 1:
        [(name, close)] = misses.items()
        raise DataError(
            f"The model needs the column {name!r}, and the table has {close!r}. Rename it if "
            f"it is the same measurement; if not, add an empty column {name!r}."
        )
    if misses:
        raise DataError(
            f"The model needs the columns {listing(list(misses), 12)}, and the table has "
            f"{listing(list(misses.values()), 12)}. Rename those that are the same measurements; "
            "for any other, add an empty column under the model's name."
        )


def _near_misses(absent: Sequence[str], spare: Sequence[str]) -> dict[str, str]:
    forms = [(name, fold(name), _spaced(name)) for name in spare]
    # What is added to several names alike, as in CUKA1 and ZNKA1, is a tag on all of them.
    tags = Counter(
        _tag(stem, folded) for stem in map(fold, absent) for _, folded, _ in forms if stem in folded
    )
    misses = {}
    for name in absent:
        stem, words = fold(name), _spaced(name)
        alike = (
            name
            for name, folded, spaced in forms
            if (words.strip() and words in spaced)
            or (spaced.strip() and words.startswith(spaced))
            or _same_stem(stem, folded)
            or (stem in folded and tags[_tag(stem, folded)] > 1)
        )
        if close := nearest(name, spare, 0.8) or next(alike, None):
            misses[name] = close
    return misses


def _spaced(name: str) -> str:
    """With a space around each word and number: " cu ka 1 " for CuKa1."""
    return f" {_BREAK.sub(' ', name).strip().casefold()} "


def _tag(stem: str, name: str) -> str:
    return name.replace(stem, "\0", 1)


def _same_stem(first: str, second: str) -> bool:
    """Whether one name is the other plus something, such as a unit."""
    short, long = sorted((first, second), key=len)
    return len(short) >= _STEM and long.startswith(short)
