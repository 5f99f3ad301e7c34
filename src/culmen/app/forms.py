"""From the fields of a form to the options of a command."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Form: TypeAlias = Mapping[str, str]
Options: TypeAlias = dict[str, list[str]]

READING = ("sheet", "encoding", "missing", "decimal")
FITTING = (
    "target",
    "by",
    "model",
    "priors",
    "select",
    "estimate",
    "groups",
    "weights",
    "classes",
    "costs",
)
CALLING = ("certainty", "interval", "reasons", "priors", "costs")
ROLE, CELL = "role:", "cell:"
"""How the fields begin that are each for one column."""
ROLES = {
    "--features": "Use it",
    "--categorical": "A category",
    "--text": "Words",
    "--literal": "Its 0 or 999 is real",
    "--exclude": "Leave it out",
}
"""What a column can be made, by the option that does so."""


def given(form: Form, names: Sequence[str]) -> Options:
    found = {name: [form[name]] for name in names if form.get(name, "").strip()}
    typed = found.pop("missing", [""])[0].split(",")
    if gaps := [text.strip() for text in typed if text.strip()]:
        found["missing"] = list(dict.fromkeys(gaps))
    return found


def each_column(form: Form, prefix: str) -> dict[str, str]:
    return {
        k.removeprefix(prefix): v for k, v in form.items() if k.startswith(prefix) and v.strip()
    }


def of_fit(form: Form) -> Options:
    options = given(form, (*FITTING, *READING))
    if (second := form.get("by2")) and second not in options.get("by", ()):
        options.setdefault("by", []).append(second)
    if form.get("borrow") in ("borrow", "no-borrow") and "by" in options:
        options[form["borrow"]] = []
    busy = {
        name for role in ("target", "by", "groups", "weights") for name in options.get(role, ())
    }
    for name, role in each_column(form, ROLE).items():
        if role in ROLES and name not in busy:
            option = role.removeprefix("--")
            options.setdefault(option, ["*"] if option == "features" else []).append(name)
    return options


def words(options: Options) -> list[str]:
    """A value can never be taken for an option."""
    found = []
    for name, values in options.items():
        for value in values:
            found += [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]
        found += [] if values else [f"--{name}"]
    return found


def typed(line: Sequence[str]) -> str:
    return shlex.join(["culmen", *line])


def remedies(message: str) -> list[str]:
    """The fields that a message points to, the first one first."""
    options = re.findall(r"--[a-z]+", message)
    columns = re.findall(rf"(?:[Cc]olumn|{'|'.join(ROLES)}) (['\"])(.+?)\1", message)
    named = [ROLE + name for _, name in columns]
    return [
        *(name.removeprefix("--") for name in options if name not in ROLES),
        *named,
        *(ROLE for name in options if name in ROLES),
    ]
