"""Every kind of model, each with awkward rows to score."""

import warnings
from functools import cache, partial
from importlib.resources import files

import numpy as np
import polars as pl
from families.support import table_of
from msgspec.structs import replace

from culmen import BayesClassifier, LinearDiscriminant, NaiveBayes, QuadraticDiscriminant
from culmen.families.categorical import Categorical
from culmen.families.normal.common import Tails
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.independent import Independent
from culmen.families.normal.mixture import Mixture
from culmen.families.offset import Offset
from culmen.families.recipe import Recipe
from culmen.families.registry import FAMILIES, family_of
from culmen.model.model import Model, Unmeasured
from culmen.model.term import Term
from culmen.model.transforms import Bins, Lookup, Power
from culmen.tables.convert import scoring_values
from culmen.tables.schema import Schema

SIZES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
HOSTILE = [
    "<script>alert(1)</script>",
    'it\'s "quoted"',
    "back\\slash\\",
    "$1 $$ %s 100% ? :x {0} {}",
    "'); DROP TABLE birds; --",
    "=1+1",
    "two, \nlines /* é",
]


@cache
def penguins():
    return pl.read_csv(str(files("culmen") / "data/penguins.csv"), null_values="NA")


def fit(estimator, X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return estimator.fit(X, y).model_


def values(model, frame):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return scoring_values(frame, model.schema)


def with_gaps(frame, share=0.25):
    """The rows, then the same with cells knocked out, then a row with nothing."""
    rng = np.random.default_rng(1)
    holed = [c.clone().scatter(np.flatnonzero(rng.random(len(c)) < share), None) for c in frame]
    return pl.concat([frame, pl.DataFrame(holed), frame.clear(1)])


def _penguin(estimator, columns=(*SIZES, "island", "sex"), change=lambda X, y: X):
    birds = penguins()
    X = birds.select(columns)
    return fit(estimator, change(X, birds["species"]), birds["species"]), with_gaps(X[::12])


def _blinded(X, y):
    return X.with_columns(
        pl.when(y != "Gentoo").then(pl.col("bill_depth_mm", "sex")),
        pl.when(y == "Adelie").then(pl.col("body_mass_g")),
    )


def _redundant(estimator):
    birds = penguins()
    X = birds.select(*SIZES[:3], bill=pl.col(SIZES[0]) + 2 * pl.col(SIZES[1]))
    return fit(estimator, X, birds["species"]), with_gaps(X[::12], 0.4)


def _family(family, estimate):
    X, y = table_of(family)
    return fit(NaiveBayes(families=family.name, estimate=estimate), X, y), with_gaps(X[:25])


def _counts(families):
    rng = np.random.default_rng(2)
    y = rng.integers(3, size=90)
    X = pl.DataFrame(rng.poisson(np.array([[1, 4, 0, 300], [2, 3, 1, 310], [3, 1, 5, 290]])[y]))
    return fit(NaiveBayes(families=families), X, y), with_gaps(X[:25])


def _table(estimator, make, rows=300):
    rng = np.random.default_rng(3)
    y = rng.integers(3, size=rows)
    X = pl.DataFrame(make(rng, y))
    return fit(estimator, X, y), with_gaps(X[:25])


def _awkward(rng, y):
    a, b = rng.normal(y, 1), rng.normal(-y, 2)
    return {
        "time": 1.7e9 + 50 * a,
        "tiny": 1e-40 * (a + b),
        "huge": 1e40 * rng.normal(y),
        "k": y * 0,
    }


def _clumps(rng, y):
    angle = (y + 3 * rng.integers(3, size=len(y))) * 2 * np.pi / 9
    return {"a": rng.normal(6 * np.cos(angle)), "b": rng.normal(6 * np.sin(angle))}


def _skewed(rng, y):
    return {
        "size": rng.lognormal(y / 2),
        "wild": rng.standard_t(2, len(y)) + y,
        "mostly_zero": rng.exponential(1 + y) * (rng.random(len(y)) < 0.1 + 0.2 * y),
        "kind": np.array(list("pqrs"))[(y + rng.integers(2, size=len(y)))],
        "flag": rng.random(len(y)) < 0.3 + 0.2 * y,
    }


def _ruled(rng, y):
    a, kind = rng.normal(size=len(y)), rng.integers(3, size=len(y))
    step = (y + kind + (a > 0)) % 3 + rng.random(len(y))
    return {"a": a, "step": step, "kind": np.array(list("pqr"))[kind]}


def correlated(rng, count, width, matrices=None, dof=None):
    roots = rng.normal(size=(matrices or count, width, width + 3))
    tails = dof and Tails(np.full(count, dof) + np.arange(count), rng.uniform(0.5, 1, count))
    covariance = roots @ roots.transpose(0, 2, 1) / width
    return Correlated(rng.normal(size=(count, width)) * 2 / width, covariance, tails)


def mixture(rng, components, sizes):
    return Mixture(components, sizes, np.concatenate([rng.dirichlet([3] * n) for n in sizes]))


def built(terms, names, classes, levels=None):
    """A model put together by hand."""
    levels = levels or {}
    families = tuple("categorical" if name in levels else "normal" for name in names)
    priors = np.arange(1.0, len(classes) + 1)
    schema = Schema(tuple(names), families, levels)
    return Model(Recipe("auto"), schema, classes, priors * 30, priors / priors.sum(), tuple(terms))


def _general(dof=None, matrices=None):
    rng = np.random.default_rng(4)
    powers = Power(0.3, 1.2, 0.0), Power(-0.2, 0.7, 2.0), Power(0.1, 2.0, 0.6)
    tails = dof and Tails(np.full((5, 2), dof), np.full((5, 2), 0.8))
    apart = Independent(rng.normal(size=(5, 2)), rng.uniform(0.5, 2, (5, 2)), tails)
    tables = tuple(rng.dirichlet([2] * n, 3) for n in (4, 3, 2))
    bins = Bins((-0.7, 0.1, 0.3)), Power(0.0, 1.0, 1.0), Bins((0.0,))
    terms = [
        Term((0, 1, 2), mixture(rng, correlated(rng, 6, 3, matrices, dof), (1, 3, 2)), powers, 0.7),
        Term((3, 4), mixture(rng, apart, (2, 2, 1)), (Power(0.0, 1.0, 1.4), powers[2]), 0.0),
        Term((0, 4), mixture(rng, apart, (1, 2, 2)), None, 0.4, False),
        Term((0, 5, 0), Categorical(tables, np.array([0.5, 1.2, 0.0])), bins, 1.3, False),
        Term((5, 3), correlated(rng, 3, 2, 1), (Lookup((-1.0, 0.2, 0.9)), powers[0]), 0.2, False),
        Term((0, 3, 5), Offset(rng.normal(size=(3, 3))), describes=False),
    ]
    model = built(terms, "abcdef", ("x", "y", "z"), {"f": ("high", "low", "mid")})
    frame = pl.DataFrame(rng.normal(size=(30, 5)).round(1), list("abcde"))
    return model, with_gaps(frame.with_columns(f=rng.choice(["high", "low", "mid", "new"], 30)))


def _general_unmeasured():
    model, frame = _general(5.0)
    return replace(model, unmeasured=(Unmeasured((1, 5), (0,)),)), frame


CASES = {
    "naive": lambda: _penguin(NaiveBayes()),
    "naive-t": lambda: _penguin(NaiveBayes(estimate="predictive")),
    "linear": lambda: _penguin(LinearDiscriminant()),
    "linear-t": lambda: _penguin(LinearDiscriminant(estimate="predictive")),
    "quadratic": lambda: _penguin(QuadraticDiscriminant()),
    "quadratic-t": lambda: _penguin(QuadraticDiscriminant(estimate="predictive")),
    "diagonal": lambda: _penguin(QuadraticDiscriminant(shrinkage=1.0)),
    "one-column": lambda: _penguin(QuadraticDiscriminant(), SIZES[:1]),
    "categories": lambda: _penguin(NaiveBayes(smoothing=0.0), ["island", "sex"]),
    "zero-prior": lambda: _penguin(QuadraticDiscriminant(priors=[0, 1, 3])),
    "one-prior": lambda: _penguin(NaiveBayes(priors=[0, 1, 0])),
    "unmeasured-naive": lambda: _penguin(NaiveBayes(), change=_blinded),
    "unmeasured-linear": lambda: _penguin(LinearDiscriminant(), change=_blinded),
    "unmeasured-quadratic": lambda: _penguin(
        QuadraticDiscriminant(priors=[0, 1, 1]), change=_blinded
    ),
    "stand-in-linear": lambda: _redundant(LinearDiscriminant()),
    "stand-in-quadratic-t": lambda: _redundant(QuadraticDiscriminant(estimate="predictive")),
    **{
        f"family-{name}": partial(_family, f, "unbiased")
        for name, f in FAMILIES.items()
        if not f.is_text
    },
    "lognormal-t": lambda: _family(FAMILIES["lognormal"], "predictive"),
    "poisson": lambda: _counts("poisson"),
    "multinomial": lambda: _counts("multinomial"),
    "poisson-and-normal": lambda: _counts({"column_0": "poisson", "column_1": "categorical"}),
    "units": lambda: _table(QuadraticDiscriminant(), _awkward),
    "many-rows-t": lambda: _table(QuadraticDiscriminant(estimate="predictive"), _clumps, 30_000),
    "no-evidence": lambda: _table(NaiveBayes(), lambda rng, y: {"k": y * 0}),
    "trees": lambda: _table(BayesClassifier(), _ruled),
    "general": _general,
    "general-t": lambda: _general(4.0),
    "general-nearly-normal": lambda: _general(1e9),
    "tabled": lambda: (wide(3, 6, 3)[0], with_gaps(wide(3, 6, 3)[1])),
    "general-shared": lambda: _general(None, 1),
    "general-unmeasured": _general_unmeasured,
    "auto-penguins": lambda: _penguin(BayesClassifier()),
    "auto-clumps": lambda: _table(BayesClassifier(), _clumps, 900),
    "auto-skewed": lambda: _table(BayesClassifier(), _skewed, 900),
    "auto-units": lambda: _table(BayesClassifier(), _awkward),
}


@cache
def case(name):
    return CASES[name]()


def far_rows(name):
    """A complete row, with one number at a time made enormous or minute.

    The second frame stops at 1e200, where the posterior has long since reached its limit.
    """
    model, frame = case(name)
    numbers = [column for column, kind in frame.schema.items() if kind.is_numeric()]
    row = frame.drop_nulls()[0].cast(dict.fromkeys(numbers, pl.Float64))
    extremes = [1e7, -1e7, 1e200, -1e200, 1.7e308, 1e-200, 5e-324, 0.0]
    support = family_of(model.schema, model.schema.names.index(numbers[0])).support
    extremes = [x for x in extremes if not support.excludes(np.array(x))]
    extremes = [min(x, 1e200) for x in extremes] if support.discrete else extremes
    far = pl.concat(row.with_columns(pl.lit(x).alias(c)) for c in numbers for x in extremes)
    return model, far, far.with_columns(pl.col(numbers).clip(-1e200, 1e200))


FAR = ["naive", "naive-t", "linear", "linear-t", "quadratic", "quadratic-t", "general-t", "tabled"]
FAR += [
    f"family-{name}"
    for name, family in FAMILIES.items()
    if not (family.has_levels or family.is_text)
]


def wide(classes, width, parts=1):
    rng = np.random.default_rng(5)
    density = mixture(rng, correlated(rng, classes * parts, width, dof=10.0), (parts,) * classes)
    powers = tuple(Power(0.0, 1.0, power) for power in rng.uniform(0, 2, width))
    names = [f"m{j}" for j in range(width)]
    model = built([Term(tuple(range(width)), density, powers, 0.1)], names, tuple(range(classes)))
    return model, pl.DataFrame(rng.normal(size=(8, width)), names, orient="row")
