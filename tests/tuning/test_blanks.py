"""A blank is evidence where held-out rows show that. A column that is not given never is."""

import numpy as np
import polars as pl
import pytest
from engine.support import close

import culmen
from culmen import BayesClassifier, DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def visits(rows, chances=(0.1, 0.7), seed=0):
    """Neither value tells the class, but whether it was written down may."""
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    given = [pl.Series(rng.random(rows) >= np.array(chances)[y]) for _ in range(2)]
    X = pl.DataFrame(
        {"x": rng.normal(y), "dose": rng.normal(size=rows), "ward": rng.choice(["a", "b"], rows)}
    )
    return X.with_columns(pl.when(given[0]).then("dose"), pl.when(given[1]).then("ward")), y


@pytest.fixture(scope="module")
def model():
    with pytest.warns(DataWarning, match="counts as evidence: 'dose' and 'ward'"):
        return BayesClassifier().fit(*visits(6000))


def odds(model, **cells):
    row = pl.DataFrame({name: [value] for name, value in cells.items()})
    return np.diff(model.predict_log_proba(row))[0, 0]


def test_the_odds_are_those_of_bayes_rule(model):
    blank, given = np.log(0.7 / 0.1), np.log(0.3 / 0.9)
    assert odds(model, x=0.5) == pytest.approx(0.0, abs=0.2)
    assert odds(model, x=0.5, dose=None) == pytest.approx(blank, abs=0.35)
    assert odds(model, x=0.5, dose=0.0) == pytest.approx(given, abs=0.35)
    assert odds(model, x=0.5, dose=0.0, ward=None) == pytest.approx(given + blank, abs=0.35)


def test_an_unseen_category_is_no_blank(model):
    close(odds(model, x=0.5, ward="z"), odds(model, x=0.5))


def test_a_row_of_blanks_keeps_its_prior(model):
    close(odds(model, x=None, dose=None, ward=None), 0.0)
    assert not model.explain({"dose": None}).steps


def test_explain_counts_only_what_it_is_given(model):
    for cells in [{"x": 1.0}, {"dose": None, "x": 1.0}, {"x": 1.0, "ward": "a", "dose": None}]:
        found = model.explain(cells)
        close(np.diff(np.log(found.posterior))[0], odds(model, **cells))
        assert {step.name for step in found.steps} == set(cells)
    assert found.steps[-1].title == "dose = (blank)"


def test_groups_tell_a_blank_from_an_absent_column():
    X, y = visits(3000)
    model = culmen.PerGroup(BayesClassifier(), by="site").fit(X.with_columns(site=pl.lit("s")), y)
    row = pl.DataFrame({"x": [0.5], "site": ["s"]})
    absent, blank = (model.predict_proba(r)[0, 1] for r in (row, row.with_columns(ward=None)))
    assert abs(absent - 0.5) < 0.07 and blank > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_gaps_that_fall_at_random_are_integrated_out(seed):
    model = BayesClassifier().fit(*visits(600, (0.3, 0.3), seed))
    close(odds(model, x=1.0, dose=None, ward=None), odds(model, x=1.0))
