"""No code outside `families` asks which family it has."""

import ast
from pathlib import Path

import culmen
from culmen.families.registry import FAMILIES

PACKAGE = Path(culmen.__file__).parent
RECORDS = {kind.__name__ for f in FAMILIES.values() for kind in (*f.densities, *f.summaries)}


def questions(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node.value in FAMILIES:
            yield node.lineno
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
            names = {part.id for part in ast.walk(node.args[1]) if isinstance(part, ast.Name)}
            if names & {*RECORDS, "Offset", "OpenMoments"}:
                yield node.lineno


def test_the_search_finds_such_questions():
    assert sorted(questions(ast.parse("x == 'poisson'\nisinstance(x, A | Mixture)"))) == [1, 2]


def test_nobody_asks():
    found = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if not path.is_relative_to(PACKAGE / "families")
        for line in questions(ast.parse(path.read_text("utf-8")))
    ]
    assert not found
