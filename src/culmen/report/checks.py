"""The checks that reviewers ask for, and the canonical analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING

from culmen.report import pictures, words
from culmen.report.images import embedded
from culmen.report.page import MOST_GROUPS, MOST_ROWS, Part, rest
from culmen.study.text import urgent
from culmen.text.document import Heading, Styled, Table
from culmen.text.words import amount, counted, number, p_value, percent, spoken

if TYPE_CHECKING:
    from culmen.study.result import Study

_FUNCTIONS = 3
"""The most whose coefficients are shown."""


def _groups(result: Study) -> list[tuple[list[Part], Study]]:
    """Each with its heading."""
    return [
        ([Heading(spoken(result.by, name))] if name else [], part)
        for name, part in list(words.parts(result).items())[:MOST_GROUPS]
    ]


def checks(result: Study) -> list[Part]:
    found: list[Part] = []
    for heading, part in _groups(result):
        rows = [
            [
                *(check.test, check.of, number(check.statistic)),
                amount(check.df) if check.df == check.df else "",
                p_value(check.p_value) if check.p_value == check.p_value else "",
                check.advice,
            ]
            for check in part.checked.all[:MOST_ROWS]
        ]
        head = ["Test", "Of", "Statistic", "df", "p", "What it means"]
        if rows:
            table = Table(head, "llrrrl", rows, len(part.checked.all), rest=rest("checks"))
            found += [*heading, table]
    if not found:
        return []
    about = "Tests of several measurements use the rows that have them all."
    if result.units is not None:
        about += " A subject or a set of copies counts once, by its first row."
    return [
        *(Styled(advice, "caution") for advice in urgent(result)),
        *found,
        *words.more_groups(result, MOST_GROUPS, rest("checks")),
        Styled(about, "soft"),
        *embedded(pictures.normality(result)),
    ]


def canonical(result: Study) -> list[Part]:
    found: list[Part] = []
    for heading, part in _groups(result):
        if (analysis := part.canonical) is None:
            continue
        functions = [
            [
                *(name, number(value), percent(share), number(correlation, ".3f"), number(wilks)),
                *(number(chi_square), amount(df), p_value(chance)),
            ]
            for name, value, share, correlation, wilks, chi_square, df, chance in (
                analysis.functions.head(MOST_ROWS).rows()
            )
        ]
        head = ["Function", "Eigenvalue", "Share", "Correlation", "Wilks' lambda", "Chi-square"]
        names, shown = analysis.names[:_FUNCTIONS], slice(_FUNCTIONS)
        kinds = {"raw": analysis.raw, "standardised": analysis.standardised}
        kinds["structure"] = analysis.structure
        rows = [
            [name, *(number(cell) for array in kinds.values() for cell in array[j, shown])]
            for j, name in enumerate(analysis.features[:MOST_ROWS])
        ]
        rows.append(["(constant)", *map(number, analysis.constants[shown]), *[""] * 2 * len(names)])
        titles = [f"{name} {kind}" for kind in kinds for name in names]
        centroids = [
            [str(label), *map(number, scores[shown])]
            for label, scores in zip(
                analysis.model.classes[:MOST_ROWS], analysis.centroids, strict=False
            )
        ]
        tables = {
            "functions": (Table.of([*head, "df", "p"], functions), len(analysis.names)),
            "coefficients": (Table.of(["Measurement", *titles], rows), len(analysis.raw) + 1),
            "centroids": (Table.of(["Class mean", *names], centroids), len(analysis.centroids)),
        }
        found += [
            *heading,
            Styled(f"From {counted(round(analysis.weights.sum()), 'row')}.", "soft"),
        ]
        found += [
            table._replace(total=total, rest=rest(f"canonical_{name}"))
            for name, (table, total) in tables.items()
        ]
    if not found:
        return []
    lead = (
        "The blends of the measurements along which the class means differ, under one covariance "
        "for all classes. Each test is of that function and all after it. Standardised "
        "coefficients are in pooled standard deviations, and structure coefficients are "
        "correlations within the classes."
    )
    return [lead, *found, *words.more_groups(result, MOST_GROUPS, rest("canonical_functions"))]
