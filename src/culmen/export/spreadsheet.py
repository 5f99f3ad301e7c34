"""A linear rule as one spreadsheet formula, for a row whose cells begin at A2."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby

from culmen.export.rule import Rule
from culmen.tables.categories import decimal_parts, respellings

UNDECIDED = "undecided"
OUT_OF_RANGE = "out of range"

LENGTH = 8192
"""The longest formula that Excel takes."""
_NEVER, _NEVER_LOG = 1e99, 1.0
"""Log odds, and a log probability, that no row reaches."""
_ARGUMENTS = 254
_PIECE = 120
"""Excel takes 255 UTF-16 units between one pair of quotes."""


def addresses(rule: Rule) -> dict[str, str]:
    """The cell of each column that the rule reads."""
    return {name: f"{_letters(at)}2" for at, name in enumerate(rule.columns)}


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _text(value: object) -> str:
    """Text that stays text, on one line and with nothing for a terminal to obey."""
    pieces = []
    for printable, run in groupby(str(value), str.isprintable):
        text = "".join(run)
        if printable:
            cuts = [text[at : at + _PIECE] for at in range(0, len(text), _PIECE)]
            pieces += ['"' + cut.replace('"', '""') + '"' for cut in cuts]
        else:
            pieces += [f"{'CHAR' if ch.isascii() else 'UNICHAR'}({ord(ch)})" for ch in text]
    return "&".join(pieces) or '""'


def _is_level(rule: Rule, name: str, level: str, cell: str) -> str:
    """A test that takes the spellings which the model takes for `level`."""
    code = rule.schema.level_code(name, level)

    def means_level(*texts: str) -> bool:
        # The added space asks for a loose match, which fails where two levels are alike.
        return all(rule.schema.level_code(name, text + " ") == code for text in texts)

    if not means_level(level + " "):
        return f'EXACT({cell}&"",{_text(level)})'
    trimmed, tests = f"TRIM({cell})", []
    # TRIM knows only the space, so other blanks are matched as the level has them.
    spellings = [" ".join(filter(None, level.split(" "))), *respellings(level)[1:]]
    if parts := decimal_parts(level):
        shortest = len(".".join(filter(None, parts)))
        # A spreadsheet shows 15 digits. Any longer start of these texts is the same number.
        padded = [f"{parts[0]}.{parts[1]:0<15}", f"{parts[0]},{parts[1]:0<2}"]
        if means_level(padded[0], *filter(decimal_parts, spellings)):
            length = f"MAX({shortest},LEN({trimmed}))"
            tests = [
                f'EXACT({trimmed},LEFT("{text}",{length}))' for text in padded if means_level(text)
            ]
            spellings = []
    for spelling in filter(means_level, spellings):
        if means_level(spelling.lower(), spelling.upper()):
            lower = _text(spelling.lower()) if spelling.isascii() else f"LOWER({_text(spelling)})"
            tests.append(f"EXACT(LOWER({trimmed}),{lower})")
        else:
            tests.append(f"EXACT({trimmed},{_text(spelling)})")
    tests = list(dict.fromkeys(tests))
    return tests[0] if len(tests) == 1 else f"OR({','.join(tests)})"


def chance(odds: float) -> float:
    """The probability that goes with some log odds."""
    return 1 / (1 + math.exp(min(-odds, 700.0)))


def formula(rule: Rule, required: Sequence[float]) -> str | None:
    """The call, "undecided" or "out of range"; "" if a cell is blank. `None` if it is too long.

    `required` has the log odds from which each class is called.
    """
    cells, labels = addresses(rule), [_text(label) for label in rule.classes]

    def constant(odds: Sequence[float]) -> str:
        # With many classes the scores are one array, in which the first class has 0.
        return number(odds[0]) if len(odds) == 1 else "{" + ",".join(map(number, [0, *odds])) + "}"

    def signed(odds: Sequence[float]) -> str:
        text = constant(odds)
        return text if text[0] == "-" else "+" + text

    score = constant(rule.intercepts)
    score += "".join(f"{signed(odds)}*{cells[name]}" for name, odds in rule.slopes.items())
    for name, table in rule.levels.items():
        for level, odds in table.items():
            if any(odds):
                score += f"{signed(odds)}*{_is_level(rule, name, level, cells[name])}"
    if len(labels) == 1:
        call = labels[0]
    elif len(labels) == 2:
        low, high = (min(needed, _NEVER) for needed in required)
        lower = f'IF({score}<={number(0.0 - low)},{labels[0]},"{UNDECIDED}")'
        call = f"IF({score}>={number(high)},{labels[1]},{lower})"
    else:
        # Within SUMPRODUCT, every spreadsheet does arithmetic on arrays without being asked.
        top = f"SUMPRODUCT(MAX({score}))"
        # A class reaches its mark when exp(score) / mark is at least the sum of exp(score).
        logs = (
            _NEVER_LOG if needed == math.inf else math.log(max(chance(needed), 1e-9))
            for needed in required
        )
        reached = f"SUMPRODUCT(MAX({score}-{{{','.join(f'{log:.10f}' for log in logs)}}}))"
        places = ",".join(map(str, range(1, len(labels) + 1)))
        best = f"SUMPRODUCT(MAX(({score}={top})*{{{places}}}))"
        likeliest = f"CHOOSE({best},{','.join(labels)})"
        call = f'IF(SUMPRODUCT(EXP({score}-{reached}))>1,"{UNDECIDED}",{likeliest})'
    outside = [
        f"{cells[name]}<{number(low)},{cells[name]}>{number(high)}"
        for name, (low, high) in rule.bounds.items()
    ]
    blank = [f'TRIM({cells[name]})=""' for name in rule.levels]
    unknown = [
        "+".join(["0", *(_is_level(rule, name, level, cells[name]) for level in table)]) + "=0"
        for name, table in rule.levels.items()
        if name in rule.closed
    ]
    if outside or unknown:
        call = f'IF(OR({",".join([*outside, *unknown])}),"{OUT_OF_RANGE}",{call})'
    if outside:
        blank.insert(0, f"COUNT({','.join(cells[name] for name in rule.slopes)})<{len(outside)}")
    text = "=" + (f'IF(OR({",".join(blank)}),"",{call})' if blank else call)
    fits = len(text) <= LENGTH and max(2 * len(outside), len(labels)) <= _ARGUMENTS
    return text if fits else None
