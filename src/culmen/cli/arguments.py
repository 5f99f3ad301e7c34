"""From the text of options to what the engine takes."""

import re
from collections.abc import Sequence
from typing import Any

from typer import BadParameter

from culmen.errors import DataError
from culmen.files.chunk import Options
from culmen.tables.cells import level_text
from culmen.tables.schema import Label, find


def reading(
    sheet: str | None, encoding: str | None, missing: list[str] | None, decimal: str | None
) -> Options:
    # A whole value counts too, since a gap's text may hold a comma.
    gaps = [gap for text in missing or () for gap in dict.fromkeys([text, *text.split(",")])]
    return Options.of(sheet, encoding, gaps, decimal)


def _number(text: str, option: str) -> float:
    try:
        above, slash, below = text.partition("/")
        return float(above) / (float(below) if slash else 1.0)
    except (ValueError, ZeroDivisionError):
        raise BadParameter(f"{text!r} is not a number.", param_hint=option) from None


def _pairs(text: str, option: str) -> list[tuple[str, float]]:
    """NAME=NUMBER,...; a name may hold commas and equals signs."""
    pattern = r"(.+?)=\s*([-+.\d][^,=]*)(?:,|$)"
    if re.sub(pattern, "", text).strip():
        raise BadParameter(f"{text!r} is not a list of NAME=NUMBER.", param_hint=option)
    return [(name.strip(), _number(value, option)) for name, value in re.findall(pattern, text)]


def _class(name: str, classes: Sequence[Label], complete: bool = True) -> Label:
    """The class that a name begins. Unless `classes` is complete, it may be one yet to come."""
    try:
        return classes[find(name, [level_text(label) for label in classes], "class", prefix=True)]
    except DataError:
        if complete:
            raise
        return name


def priors(text: str | None, classes: Sequence[Label], complete: bool = True) -> Any:
    word = (text or "frequency").strip().lower()
    if text is None or word in ("frequency", "uniform"):
        return None if word == "frequency" else word
    if "=" not in text:
        if not re.search(r"\d", text):
            message = f"{text!r} is not frequency, uniform or a list of weights."
            raise BadParameter(message, param_hint="--priors")
        return [_number(part, "--priors") for part in text.split(",")]
    pairs = _pairs(text, "--priors")
    weights = {_class(name, classes, complete): weight for name, weight in pairs}
    if len(weights) < len(pairs):
        raise BadParameter("a class is named twice.", param_hint="--priors")
    return weights


def costs(text: str | None, classes: Sequence[Label]) -> Any:
    if text is None:
        return None
    if "=" not in text:
        return [[_number(cell, "--costs") for cell in row.split(",")] for row in text.split(";")]
    table = {}
    for pair, cost in _pairs(text, "--costs"):
        truth, colon, call = pair.partition(":")
        if not colon:
            raise BadParameter(f"{pair!r} is not TRUTH:CALL.", param_hint="--costs")
        table[_class(truth.strip(), classes), _class(call.strip(), classes)] = cost
    return table
