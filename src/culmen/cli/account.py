"""What `culmen fit` used and left out."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from culmen.families.registry import TEXT
from culmen.files.training import Training
from culmen.study.result import Study
from culmen.tables.schema import Label
from culmen.text.document import Section, Table
from culmen.text.render import Printable
from culmen.text.words import short_names


def _some(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most + 1 else ""
    return ", ".join(names[:most] if more else names) + more


class Account(Printable):
    """The rows, columns and classes of a fit."""

    def __init__(self, table: Training, result: Study) -> None:
        lines, files = table.origins.locate(result.batch.origins)
        self.table, self.result = table, replace(result, lines=lines, files=files)
        self.left_out = table.left_out
        self.rows, self.counts = result.rows_read, result.counts
        self.models = list(result.fitted.members.values())

    @property
    def rows_left_out(self) -> dict[str, int]:
        unlabelled = self.table.unlabelled
        options = {"weight": self.table.weights, "group with a model": self.result.by}
        lacks = [what for what, column in options.items() if column]
        rest = self.rows - self.counts.total() - unlabelled
        found = {"unlabelled": unlabelled, f"with no {' or '.join(lacks)}": rest}
        return {reason: count for reason, count in found.items() if count}

    @property
    def priors(self) -> dict[Label, float] | None:
        """`None` if they differ from group to group."""
        priors_by_group = [
            dict(zip(m.classes, m.priors.tolist(), strict=True)) for m in self.models
        ]
        return (
            priors_by_group[0]
            if all(other == priors_by_group[0] for other in priors_by_group)
            else None
        )

    def opening(self) -> str:
        table = self.table
        lost = ", ".join(f"{count:,} {reason}" for reason, count in self.rows_left_out.items())
        roles = {
            "by": self.result.by,
            "weights": table.weights,
            "groups": table.groups or table.subjects,
        }
        return (
            f"{table.source.name}: {self.rows:,} rows, {self.counts.total():,} used"
            f"{f' ({lost})' if lost else ''}. Target {table.target}"
            + "".join(f", {role} {name}" for role, name in roles.items() if name)
            + "."
        )

    def sections(self) -> list[Section]:
        table = self.table
        block: Section = [self.opening()]
        kinds = {"Numbers": table.numbers, "Categories": table.categories, "Text": table.texts}
        for title, names in kinds.items():
            block += [f"{title}: {_some(names)}"] if names else []
        reasons: dict[str, list[str]] = {}
        for name, reason in table.left_out.items():
            reasons.setdefault(reason, []).append(name)
        parts = [
            f"{len(names):,} columns {reason}"
            if reason == "not in --features" and len(names) > 3
            else f"{_some(names, 6)} ({reason})"
            for reason, names in reasons.items()
        ]
        block += [f"Left out: {_some(parts).replace('), ', '); ')}"] if parts else []
        if table.set_aside:
            example = shlex.quote(f"*,{table.set_aside[0]}")
            how = f"--features {example}"
            if table.left_out[table.set_aside[0]] == "free text":
                how = f"--text {shlex.quote(table.set_aside[0])}"
            block[-1] = f"{block[-1]}. To use one, name it: {how}"
        shapes = list(dict.fromkeys(model.account for model in self.models))
        shape = shapes[0] if len(shapes) == 1 else "a shape of its own for each group"
        block.append(f"Model: {self.result.fitted.recipe.kind} ({shape.rstrip('.')})")
        return [[*block, *self._classes()]]

    def _classes(self) -> Section:
        priors, labels = self.priors, self.result.fitted.classes
        if len(labels) > 6:
            rows = [
                [str(label), f"{self.counts[label]:,}", f"{priors[label]:.3g}" if priors else ""]
                for label in labels
            ]
            return [Table.of(["class", "rows", "prior" if priors else ""], rows).shortened()]
        short = short_names(labels)
        counts = ", ".join(f"{short[label]} {self.counts[label]:,}" for label in labels)
        shares = ", ".join(f"{priors[label]:.3g}" for label in labels) if priors else "by group"
        return [f"Classes: {counts}. Priors: {shares}."]

    def suspect_files(self) -> str:
        """A line to follow the first suspects, since a line number alone does not find them."""
        rows, lines = [suspect.row for _, suspect in self.result.flagged[:5]], self.result.lines
        if self.result.files is None or lines is None or not rows:
            return ""
        return (
            f"\nThey are at {', '.join(f'{self.result.files[row]}:{lines[row]}' for row in rows)}."
        )

    def hints(self) -> list[str]:
        return [*self._zeros(), *self._codes()]

    def _zeros(self) -> list[str]:
        zeros = (suspect.column for _, suspect in self.result.flagged if suspect.value == 0)
        columns = [name for name in zeros if name not in self.table.coded]
        if len(columns) < 2:
            return []
        names = _some(list(dict.fromkeys(map(str, columns))), 3)
        return [f"Zeros lie far out in {names}. If they were not measured, blank those cells."]

    def _codes(self) -> list[str]:
        """Numbers that may be codes: worth a word only where they are most of the table."""
        coded, numbers = self.table.coded, self.table.numbers
        if len(coded) < 3 or 2 * len(coded) <= len(numbers):
            return []
        option = "'*'" if len(coded) == len(numbers) else "and their names"
        return [
            f"{len(coded):,} columns hold only a few whole numbers ({_some(coded, 3)}). If those "
            f"are codes, add --categorical {option}."
        ]

    def to_dict(self) -> dict[str, Any]:
        table, priors, found = self.table, self.priors, self.result.to_dict()
        if self.result.files is not None:
            for suspect in found["suspects"]:
                suspect["file"] = self.result.files[suspect["row"]]
        return {
            "target": table.target,
            "model": self.result.fitted.recipe.kind,
            "rows_read": self.rows,
            "rows_left_out": self.rows_left_out,
            "columns": dict.fromkeys(table.features, "number")
            | dict.fromkeys(table.categories, "category")
            | dict.fromkeys(table.texts, TEXT.name),
            "left_out": self.left_out,
            "counts": {str(label): self.counts[label] for label in self.result.fitted.classes},
            "priors": priors and {str(label): share for label, share in priors.items()},
        } | found
