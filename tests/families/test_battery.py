"""Every family, through everything that a model can do. `tests/export` runs them in each engine."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from engine.support import close
from families.support import ends, table_of
from matplotlib.figure import Figure
from scipy import integrate, sparse, special, stats
from sklearn.naive_bayes import BernoulliNB

import culmen
from culmen import DataError, NaiveBayes
from culmen.errors import CellError
from culmen.families.family import Support
from culmen.families.registry import FAMILIES
from culmen.plot import fitted

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def every(wanted=lambda family: True):
    """A cell of text is no number, so that family has tests of its own."""
    chosen = [family for family in FAMILIES.values() if wanted(family) and not family.is_text]
    return pytest.mark.parametrize("family", chosen, ids=lambda family: family.name)


measurements = every(lambda family: family.is_measurement)
any_gaps = pytest.mark.parametrize("gaps", [0.0, 0.1])


def new(family, **settings):
    return NaiveBayes(families=family.name, **settings)


@every()
@any_gaps
def test_parts_weights_streams_and_files_give_the_whole_fit(family, gaps, tmp_path, monkeypatch):
    X, y = table_of(family, gaps=gaps)
    whole, first = new(family).fit(X, y), y != "r"
    assert whole.score(X, y) > 0.6
    new(family).fit(X.filter(first), y[first]).save(tmp_path / "m.json")
    late = new(family).partial_fit(X.filter(~first), y[~first])
    monkeypatch.setattr("culmen.fitting.lazy.PART_CELLS", 1)
    table = X.with_columns(y=y)
    for other in (
        culmen.load(tmp_path / "m.json").merge(late),
        culmen.load(tmp_path / "m.json").partial_fit(X.filter(~first), y[~first]),
        new(family).fit(pl.concat([X, X, X]), np.tile(y, 3), np.repeat([0.25, 0.75, 0.0], 150)),
        new(family).fit(table.lazy(), "y"),
        new(family).fit(dd.from_pandas(table.to_pandas(), 4), "y"),
    ):
        close(other.predict_proba(X), whole.predict_proba(X), 1e-9)
        close(other.typicality(X), whole.typicality(X), 1e-9)


@every()
def test_it_mixes_with_other_families(family):
    X, y = table_of(family)
    size = pl.DataFrame({"size": np.random.default_rng(1).normal(np.arange(150) % 3)})
    both = NaiveBayes(families=dict.fromkeys("abc", family.name)).fit(X.hstack(size), y)
    parts = [new(family).fit(X, y).predict_proba(X), NaiveBayes().fit(size, y).predict_proba(size)]
    close(both.predict_proba(X.hstack(size)), np.prod(parts, 0) / np.prod(parts, 0).sum(1)[:, None])
    assert (both.decide(X.hstack(size))["status"] == "called").mean() > 0.97


@every(lambda family: not family.is_composition)
def test_a_gap_is_the_marginal(family):
    X, y = table_of(family)
    model = new(family).fit(X, y)
    blank = X.with_columns(b=pl.lit(None, X["b"].dtype))
    close(model.predict_proba(blank), new(family).fit(X["a", "c"], y).predict_proba(X))
    assert model.decide(X.clear(1))["status"].to_list() == ["no_data"]


@every()
@any_gaps
def test_held_out_rows_are_scored_as_by_a_refit(family, gaps):
    X, y = table_of(family, 45, gaps)
    result = culmen.evaluate(new(family), X, y, groups=False)
    assert result.accuracy > 0.5
    if result.method != "exact leave-one-out":
        assert result.method == "10-fold cross-validation"
        return
    for row in range(0, 45, 4):
        refit = new(family, priors="uniform").fit(X, y, np.arange(45) != row)
        close(result.probabilities[row], refit.predict_proba(X[row])[0], 1e-8)


@every(lambda family: not family.is_composition)
def test_columns_are_ranked_by_their_own_evidence(family):
    X, y = table_of(family)
    table = culmen.rank_features(new(family), X, y, 1, groups=False)
    for (name,), loss in table["features", "log_loss"].rows():
        alone = culmen.evaluate(new(family), X[[name]], y, groups=False)
        assert loss == pytest.approx(alone.log_loss, abs=0.05)


def test_with_no_formula_folds_are_used_and_named(monkeypatch):
    family = FAMILIES["poisson"]
    X, y = table_of(family)
    exact = culmen.rank_features(new(family), X, y, groups=False)
    monkeypatch.setattr(family.summaries[0], "column_scorer", lambda *_: None)
    assert culmen.evaluate(new(family), X, y, groups=False).method == "10-fold cross-validation"
    folded = culmen.rank_features(new(family), X, y, groups=False)
    assert "10-fold" in folded["method"][0] and folded["features"].equals(exact["features"])
    close(folded["log_loss"], exact["log_loss"], 0.02)


@every()
def test_an_explanation_ends_at_the_posterior(family):
    X, y = table_of(family)
    model = new(family).fit(X, y)
    explanation = model.explain(X[4])
    close(explanation.posterior, model.predict_proba(X[4])[0])
    assert not explanation.relative and "posterior" in repr(explanation)


@every()
@any_gaps
def test_its_intervals_are_about_as_wide_as_refits_differ(family, gaps):
    X, y = table_of(family, 6_000, gaps)
    refits = [new(family).fit(X[i : i + 150], y[i : i + 150]) for i in range(0, 6_000, 150)]
    spread = np.std([model.predict_proba(X[:30]) for model in refits], axis=0).mean()
    width = np.mean([np.ptp(model.predict_interval(X[:30]), axis=0) for model in refits[:4]])
    assert 0.75 < width / (2 * 1.96 * spread) < 1.3


@every()
def test_it_gives_shares_and_advice(family):
    X, y = table_of(family, 900)
    model = new(family).fit(X[:450], y[:450])
    found = model.estimate_shares(X[450:].filter(y[450:] != "q"))
    close(found.share, [0.5, 0, 0.5], 0.1)
    assert found.is_mix
    assert model.explain(X[0]).expected_accuracy == pytest.approx(model.score(X, y), abs=0.05)


@every()
def test_groups_can_borrow_under_it(family):
    X, y = table_of(family, 300)
    group, alone = np.arange(300) % 2, new(family).fit(X, y).score(X, y)
    if not family.support.discrete:
        X = X * pl.Series(1.0 + group)
    model = culmen.PerGroup(new(family), "g", borrow=True)
    model.fit(X := X.with_columns(g=group), np.where(group, None, y))
    assert model.score(X, y) > alone - 0.05


@every()
def test_its_samples_give_back_the_model(family):
    X, y = table_of(family)
    model = new(family).fit(X, y)
    drawn, labels = model.sample(30_000, 0)
    close(new(family).fit(drawn, labels).predict_proba(X), model.predict_proba(X), 0.08)
    if family.is_measurement:
        cells = drawn.filter(labels == "q").to_numpy()
        close(model.means_[1], cells.mean(axis=0), 0.03)
        close(model.covariances_[1], np.cov(cells.T), 0.07)
    if family.is_measurement and not (family.support.discrete and ends(family)[1] < np.inf):
        typical = model.typicality(drawn.filter(labels == "q"))[:, 1]
        assert 0.002 < np.mean(typical < 0.1) < 0.12


@measurements
def test_the_density_adds_up_to_its_distribution_function(family):
    model = new(family).fit(*table_of(family)).model_
    x = np.arange(min(40.0, ends(family)[1] + 1))
    if not family.support.discrete:
        x = np.linspace(*family.support.nearest(np.array([-20.0, 40.0])), 12_001)
    if not family.support.discrete and family.support.least > -np.inf:
        # A density may have a pole at an end of its support.
        x = family.support.nearest(x[0] + np.ptp(x) * special.expit(np.linspace(-30, 30, 12_001)))
    height = fitted.density(model, [1], [x])
    if family.support.discrete:
        area = height.cumsum(axis=0)
    else:
        area = integrate.cumulative_trapezoid(height, x, axis=0, initial=0)
    close(area[-1], 1.0, 1e-3)
    close(fitted.cumulative(model, 1, x), area, 1e-3)


@every(lambda family: family.is_measurement and ends(family)[1] == np.inf)
def test_a_far_value_is_atypical(family):
    model = new(family).fit(*table_of(family))
    found = model.explain({"a": 2, "b": 4000})
    assert (found.status, found.out_of_line) == ("atypical", ("b",))


@every(lambda family: not family.has_levels)
def test_a_value_outside_the_support_is_named(family):
    X, y = table_of(family)
    model, support = new(family).fit(X, y), family.support
    X, tried = (
        X.cast(pl.Float64),
        np.array([support.least, support.least - 1, support.most + 1, 0.5]),
    )
    for value in {np.inf, *tried[support.excludes(tried)].tolist()}:
        X[77, "b"] = value
        for attempt in (lambda: new(family).fit(X, y), lambda: model.decide(X)):
            with pytest.raises(CellError) as caught:
                attempt()
            assert (caught.value.row, caught.value.column) == (77, "b")


@every()
def test_constant_and_empty_columns_are_survived(family, tmp_path):
    X, y = table_of(family)
    X = X.with_columns(b=pl.lit(X["b"][0]), empty=pl.lit(None, X["b"].dtype))
    new(family).fit(X, y).save(tmp_path / "m.json")
    assert np.isfinite(culmen.load(tmp_path / "m.json").predict_proba(X)).all()


def arrays_in(node):
    if isinstance(node, list) and node and not isinstance(node[0], dict):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from arrays_in(child)


@every()
def test_an_array_of_the_wrong_shape_is_refused(family, tmp_path):
    new(family).fit(*table_of(family)).save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    arrays = list(
        arrays_in([document["model"]["terms"][0]["density"], document["model"]["learned"]])
    )
    assert len(arrays) >= 2
    for array in arrays:
        last = array.pop()
        path.write_text(json.dumps(document))
        array.append(last)
        with pytest.raises(DataError, match="damaged"):
            culmen.load(path)


@every()
def test_the_manual_names_it(family):
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
    assert f'"{family.name}"' in manual


def test_a_bounded_support_is_held_in_python_and_in_sql(monkeypatch):
    flags = Support(0.0, False, "is neither 0 nor 1.", True, 1.0, True)
    X, y = table_of(replace(FAMILIES["poisson"], support=flags))
    model, rows = NaiveBayes(families="poisson").fit(X, y), [0.0, 1.0, None, 0.5, 2.0, -1.0]
    monkeypatch.setitem(FAMILIES, "poisson", replace(FAMILIES["poisson"], support=flags))
    assert flags.excludes(np.array(rows, float)).tolist() == [False] * 3 + [True] * 3
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (a, b, c)")
        database.executemany("INSERT INTO t VALUES (?, 1, 0)", [(x,) for x in rows])
        refused = [row[-1] is None for row in database.execute(model.to_sql("t"))]
    assert refused == [False] * 3 + [True] * 3


@every()
def test_it_is_drawn_and_reported(family, tmp_path):
    X, y = table_of(family, gaps=0.05)
    result = culmen.evaluate(new(family), X, y, groups=False)
    pictures = [culmen.plot.densities]
    if family.is_measurement:
        pictures += [culmen.plot.cdfs, culmen.plot.joint, culmen.plot.regions]
    for draw in pictures:
        assert draw(result.model, X, y, ax=Figure().add_subplot()).has_data()
    result.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "could not be drawn" not in page and "has no calculator" not in page
    assert family.title in page


@pytest.mark.parametrize(("estimate", "ddof"), [("unbiased", 1), ("mle", 0)])
def test_lognormal_is_scipys(estimate, ddof):
    X, y = table_of(FAMILIES["lognormal"])
    model, cells = NaiveBayes(families="lognormal", estimate=estimate).fit(X, y), X.to_numpy()
    for c, label in enumerate(model.classes_):
        logs = np.log(cells[y == label])
        truth = stats.lognorm(logs.std(axis=0, ddof=ddof), scale=np.exp(logs.mean(axis=0)))
        close(model.predict_joint_log_proba(X)[:, c], truth.logpdf(cells).sum(axis=1) - np.log(3))
        close(model.means_[c], truth.mean())
        close(model.covariances_[c].diagonal(), truth.var())
    with pytest.raises(DataError, match="0 is not above 0"):
        model.predict([[1.0, 0.0, 1.0]])


def test_a_skewed_column_is_drawn_and_screened_on_its_own_scale():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.lognormal(y[:, None], 1.5, (2000, 2))
    model = NaiveBayes(families="lognormal").fit(X, y)
    wide, narrow = culmen.plot.joint(model, classes=[0], ax=Figure().add_subplot()).collections
    inside = [np.mean(lines.get_paths()[0].contains_points(X[y == 0])) for lines in (wide, narrow)]
    close(inside, [0.95, 0.5], 0.04)
    X[7, 1] = 1e-12
    (suspect,) = culmen.evaluate(model, X, y).suspects.rows(named=True)
    assert (suspect["row"], suspect["value"]) == (7, 1e-12) and 1 < suspect["expected"] < 6


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bernoulli_is_scikit_learns(form):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    X = form(rng.poisson(0.3 + 0.3 * y[:, None], (90, 12)) * rng.choice([1, 1, -1], (90, 12)))
    weights = rng.uniform(0.5, 2, 90)
    ours = NaiveBayes(families="bernoulli", smoothing=0.7).fit(X, y, weights)
    theirs = BernoulliNB(alpha=0.7).fit(X, y, weights)
    close(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), 1e-10)


@pytest.mark.parametrize(("rows", "tolerance"), [(100, 1e-9), (1_000, 0.01), (20_000, 0.01)])
def test_kernel_densities_are_scipys(rows, tolerance):
    rng, y = np.random.default_rng(0), np.arange(2 * rows) % 2
    x = np.where(y, rng.lognormal(0, 0.6, 2 * rows), rng.normal(4 * rng.integers(0, 2, 2 * rows)))
    model = NaiveBayes(families="kernel").fit(x[:, None], y)
    for c in (0, 1):
        at = np.quantile(x[y == c], np.linspace(0.001, 0.999, 200))
        ours = 2 * np.exp(model.predict_joint_log_proba(at[:, None])[:, c])
        np.testing.assert_allclose(ours, stats.gaussian_kde(x[y == c])(at), rtol=tolerance)
    parts = NaiveBayes(families="kernel")
    for some in np.array_split(np.argsort(x), 3):
        parts.partial_fit(x[some, None], y[some])
    close(parts.predict_proba(x[:200, None]), model.predict_proba(x[:200, None]), 1e-9)


def test_a_typo_does_not_set_a_kernels_width():
    X, y = table_of(FAMILIES["kernel"])
    sound = NaiveBayes(families="kernel").fit(X, y).score(X, y)
    slipped = X.clone()
    slipped[0, "a"] = 999.0
    assert NaiveBayes(families="kernel").fit(slipped, y).score(X, y) > sound - 0.02
