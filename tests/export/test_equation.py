"""The field equation against the model, a published rule, and its own spreadsheet formula."""

import re
from functools import cache
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from export import spellings, zoo

from culmen import DataError, LinearDiscriminant, NaiveBayes, PerGroup
from culmen.export import TooLarge
from culmen.export.equation import equation
from culmen.model.decide import is_sure


@cache
def gentoo():
    birds = zoo.penguins().filter(pl.col("species") == "Gentoo").drop_nulls()
    X = birds["bill_depth_mm", "body_mass_g"]
    return zoo.fit(LinearDiscriminant(priors="uniform"), X, birds["sex"]), X


def penguin_rule(target, columns, **settings):
    birds = zoo.penguins().drop_nulls()
    return zoo.fit(LinearDiscriminant(**settings), birds[columns], birds[target]), birds[columns]


def odd_units():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = pl.DataFrame({"time": 1.7e9 + 50 * rng.normal(y), "tiny": 1e-12 * rng.normal(-y)})
    return zoo.fit(LinearDiscriminant(), X, y), X


def hostile(count=3):
    rng = np.random.default_rng(0)
    y = rng.integers(count, size=200)
    levels = np.array([*zoo.HOSTILE, "AA", "Aa", "*", "x" * 300, "\x1b[2J"])
    X = pl.DataFrame({name: rng.normal(y) for name in zoo.HOSTILE[:2]})
    X = X.with_columns(pl.Series("=A1\x1b[2J", levels[3 * y + rng.integers(6, size=200)]))
    return zoo.fit(LinearDiscriminant(), X, np.array(['="<b>x', "two\nlines", "$1$"])[y]), X


RULES = {
    "gentoo": gentoo,
    "sex": lambda: penguin_rule("sex", [*zoo.SIZES, "species"]),
    "species": lambda: penguin_rule("species", [*zoo.SIZES[1:], "sex"]),
    "categories": lambda: penguin_rule("species", ["island", "sex"]),
    "zero-prior": lambda: penguin_rule("species", zoo.SIZES[:2], priors=[0, 1, 2]),
    "units": odd_units,
    "hostile": hostile,
    "hostile-pair": lambda: hostile(2),
}


def calls(model, frame, certainty):
    chances = model.posterior(zoo.values(model, frame))
    pairs = zip(chances, is_sure(model, chances, certainty), strict=True)
    return [model.classes[p.argmax()] if sure else "undecided" for p, sure in pairs]


def evaluate(formula, cells):
    """A formula's value, by translating the little of the spreadsheet language that it may use."""
    words = {
        "IF": "if_",
        "OR": "(lambda *a: any(a))",
        "COUNT": "(lambda *a: sum(isinstance(x, float | int) for x in a))",
        "TRIM": "(lambda x: re.sub(' +', ' ', '' if x is None else str(x)).strip(' '))",
        "CHOOSE": "(lambda at, *a: a[int(at) - 1])",
        "EXACT": "str.__eq__",
        "LOWER": "str.lower",
        "LEFT": "(lambda x, count: x[:count])",
        "LEN": "len",
        "CHAR": "chr",
        "MAX": "(lambda *a: np.max(a))",
        "EXP": "np.exp",
        "SUMPRODUCT": "np.sum",
        "=": "==",
        "&": "+",
        "{": "np.array([",
        "}": "])",
    }
    python, opened, last = "", [], None
    pattern = r'"(?:[^"]|"")*"|[A-Z]+2?|[\d.]+(?:e[-+]\d+)?|[<>]=|.'
    for token in re.findall(pattern, formula.removeprefix("=")):
        if token in "({":
            opened.append(last)
        elif token in ")}":
            opened.pop()
        if token[0] == '"':
            assert len(token) <= 257
            python += repr(token[1:-1].replace('""', '"'))
        elif token == "," and opened[-1] == "IF":
            python += ", lambda: "
        else:
            python += words.get(token, token)
        last = token
    names = {"np": np, "re": re, "if_": lambda test, a, b: a() if test else b()}
    return [eval(code, names | row) for code in [compile(python, "", "eval")] for row in cells]


def by_formula(rule, rows):
    return evaluate(rule.formula, [{at: row[n] for n, at in rule.cells.items()} for row in rows])


def test_gentoo_sex_is_the_reference_rule():
    rule = equation(gentoo()[0])
    assert rule.classes == ("female", "male")
    assert rule.coefficients["bill_depth_mm"] == pytest.approx(2.4782, abs=5e-5)
    assert rule.coefficients["body_mass_g"] == pytest.approx(0.007446, abs=5e-7)
    assert rule.intercept == pytest.approx(-74.96, abs=5e-3)
    # A little beyond log 19, as the rule rests on 119 birds.
    assert -rule.cutoffs[0] == rule.cutoffs[1] == pytest.approx(np.log(19) + 0.1, abs=0.05)
    assert rule.ranges == {"bill_depth_mm": (13.1, 17.3), "body_mass_g": (3950, 6300)}


def test_the_printed_line_gives_the_models_log_odds():
    model, X = gentoo()
    line = re.search(r"L = (.*)", str(equation(model))).group(1)
    logs = model.posterior(zoo.values(model, X), log=True)
    found = eval(line, {name: X[name].to_numpy() for name in X.columns})
    np.testing.assert_allclose(found, logs[:, 1] - logs[:, 0], rtol=0, atol=1e-4)


@pytest.mark.parametrize("certainty", [0.0, 0.6, 0.95])
@pytest.mark.parametrize("name", RULES)
def test_rounding_changes_no_training_call(name, certainty):
    model, X = RULES[name]()
    rule, rows, expected = equation(model, certainty), X.to_dicts(), calls(model, X, certainty)
    assert [rule.call(row) for row in rows] == expected
    assert by_formula(rule, rows) == [str(call) for call in expected]
    chances = [list(rule.probabilities(row).values()) for row in rows[::5]]
    exact = model.posterior(zoo.values(model, X[::5]))[:, model.priors > 0]
    np.testing.assert_allclose(chances, exact, rtol=0, atol=1e-4)


def test_a_blank_or_a_wrong_unit_gives_no_call():
    model, X = RULES["sex"]()
    rule, row = equation(model), X.row(0, named=True)
    changes = [
        {"body_mass_g": None},
        {"body_mass_g": "NA"},
        {"species": None},
        {"body_mass_g": 3.75},
        {"body_mass_g": 30000},
    ]
    assert by_formula(rule, [row | c for c in changes]) == [""] * 3 + ["out of range"] * 2
    assert rule.call(row | changes[3]) == "out of range"
    with pytest.raises(DataError, match="body_mass_g"):
        rule.call(row | changes[0])


def test_levels_match_as_in_python():
    model, _ = RULES["categories"]()
    typed = pl.DataFrame({"island": [" BISCOE ", "dream", "Anvers"], "sex": ["Male"] * 3})
    rule, expected = equation(model, 0.5), [*calls(model, typed, 0.5)[:2], "out of range"]
    assert by_formula(rule, typed.to_dicts()) == expected == list(map(rule.call, typed.to_dicts()))


@pytest.mark.parametrize("levels", spellings.LEVELS)
def test_the_formula_follows_the_spelling_rule(levels):
    model, typed = spellings.case(LinearDiscriminant(), levels)
    # The model takes an unknown level for a gap, which an equation cannot.
    known = ~np.isnan(zoo.values(model, typed).dense()).any(axis=1)
    expected = np.where(known, calls(model, typed, 0.6), "out of range").tolist()
    assert by_formula(equation(model, 0.6), typed.to_dicts()) == expected


def test_hostile_names_stay_text():
    class Page(HTMLParser):
        tags, text = frozenset(), ""

        def handle_starttag(self, tag, attrs):
            self.tags |= {tag}

        def handle_data(self, data):
            self.text += data

    rule, page = equation(hostile()[0]), Page()
    page.feed(rule._repr_html_())
    assert page.tags == {"div", "p", "pre", "table", "tr", "th", "td"}
    assert all(name in page.text for name in zoo.HOSTILE)
    lines = str(rule).split("\n")
    assert all(line.isprintable() for line in lines)
    assert [line for line in lines if line.startswith("=")] == [rule.formula]


def test_a_rule_for_each_group():
    birds = zoo.penguins().drop_nulls()
    X = birds["species", "bill_depth_mm", "body_mass_g"]
    model = zoo.fit(PerGroup(LinearDiscriminant(priors="uniform"), by="species"), X, birds["sex"])
    rules = equation(model)
    assert list(rules) == ["Adelie", "Chinstrap", "Gentoo"]
    assert rules["Gentoo"].formula == equation(gentoo()[0]).formula
    assert all(f"Where species is {group}" in str(rules) for group in rules)


def test_known_parameters_with_one_spread_are_linear():
    known = NaiveBayes.from_params(means={"a": [-2, -9], "b": [2, -1]}, sds=1.5)
    rule = equation(known.model_)
    assert rule.coefficients == pytest.approx({"x0": 4 / 2.25, "x1": 8 / 2.25}, abs=1e-5)
    assert rule.intercept == pytest.approx(40 / 2.25, abs=1e-4)
    assert "worked example" in str(rule)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("naive", "LinearDiscriminant"),
        ("quadratic", "LinearDiscriminant"),
        ("general", "as SQL"),
        ("linear-t", "unbiased"),
        ("unmeasured-linear", "without it"),
    ],
)
def test_other_models_are_refused_with_the_remedy(name, remedy):
    with pytest.raises(DataError, match=remedy):
        equation(zoo.case(name)[0])


def test_limits():
    for certainty in (1, 95, -0.1, "high"):
        with pytest.raises(DataError, match="certainty"):
            equation(gentoo()[0], certainty)
    rng = np.random.default_rng(0)
    known = NaiveBayes.from_params(means=dict(enumerate(rng.normal(size=(26, 16)))), sds=1.0)
    rule = equation(known.model_)
    assert rule.formula is None and "too long" in str(rule)
    known = NaiveBayes.from_params(means=dict(enumerate(rng.normal(size=(60, 500)))), sds=1.0)
    with pytest.raises(TooLarge):
        equation(known.model_)
