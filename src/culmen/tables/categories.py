"""The one rule for which spellings mean the same category.

Files, frames and models apply it. Exports offer `respellings` to it, and write down its answers.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

UNKNOWN_SEX = {"u", "unk", "und", "undet", "indet", "nd", "n.d.", "uncertain", "unsure", "unknown"}
_SEXES = ({"m", "male", "\u2642"}, {"f", "female", "\u2640"})
_SEX_NAMES = {"sex", "gender", "sexe", "sexo", "sesso", "geschlecht", "geslacht"}
_DECIMAL = re.compile(r"(-?[0-9]+)(?:\.([0-9]*)|,([0-9]{0,2}))?")
"""Three digits after a comma may be thousands, so 1,000 is not 1."""
_FULL_STOP = re.compile(r"(?<=[^\W\d]{3})\.$")
"""After a word. It may be all that tells one short code from another."""


def _tidy(text: str) -> str:
    """Without its case, its spacing, and the zeros after a whole number's point."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    whole, point, decimals = text.partition(".")
    if point and whole.lstrip("-").isdigit() and not decimals.strip("0"):
        return whole
    # The case of a short code may be its meaning, as in the genotypes AA and Aa.
    return text.casefold() if len(text) > 2 else text


def decimal_parts(text: str) -> tuple[str, str] | None:
    """The digits before and after the mark of a category that is a number, without end zeros."""
    found = _DECIMAL.fullmatch(text.strip())
    return (found[1], (found[2] or found[3] or "").rstrip("0")) if found else None


def spelling_key(text: str) -> str:
    """The same for all spellings of one category."""
    text = unicodedata.normalize("NFKC", text).strip()
    if parts := decimal_parts(text):
        return ".".join(filter(None, parts))
    return _tidy(_FULL_STOP.sub("", text))


def are_sexes(texts: Iterable[str]) -> bool:
    """Whether both sexes are there, and nothing else. Among other letters, M may be anything."""
    typed = {spelling_key(text).casefold() for text in texts} - UNKNOWN_SEX
    return all(typed & sex for sex in _SEXES) and typed <= set().union(*_SEXES)


def is_sex_name(name: str) -> bool:
    return name.strip().casefold() in _SEX_NAMES


class Levels:
    """A column's known categories. The closest spelling wins, and a tie matches nothing."""

    def __init__(self, name: str, levels: Sequence[str]) -> None:
        self._keys: list[Callable[[str], str]] = [str, _tidy, spelling_key]
        if is_sex_name(name) or are_sexes(levels):
            self._keys.append(sex_key)
        self._codes: list[dict[str, int]] = [{} for _ in self._keys]
        for key, codes in zip(self._keys, self._codes, strict=True):
            for code, spelt in enumerate(map(key, levels)):
                codes[spelt] = -1 if spelt in codes else code

    def code(self, text: str) -> int:
        """The index of the category that `text` spells, or -1."""
        for key, codes in zip(self._keys, self._codes, strict=True):
            if (code := codes.get(key(text))) is not None:
                return code
        return -1


def sex_key(text: str) -> str:
    """`spelling_key` in a column of sexes, where M and m are one."""
    return spelling_key(text).casefold()


def respellings(level: str) -> list[str]:
    """What may spell `level`, apart from spacing, Unicode forms, a word's case and end zeros."""
    tidy = " ".join(level.split())
    if parts := decimal_parts(spelling_key(tidy)):
        whole, decimals = parts
        commas = [f"{whole},{decimals.ljust(places, '0')}" for places in range(3)]
        others = [spelling_key(tidy), *commas]
    else:
        bare = _FULL_STOP.sub("", tidy)
        others = [bare, bare + ".", *([tidy.swapcase()] if len(tidy) <= 2 else [])]
    return list(dict.fromkeys([tidy, *others]))
