"""Calls are right as often as they say, and nothing impossible is called."""

import pickle

import numpy as np
import polars as pl
import pytest

import culmen
from culmen import BayesClassifier, LinearDiscriminant, NaiveBayes, PerGroup, QuadraticDiscriminant
from culmen.export.equation import equation

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")
KINDS = [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant, BayesClassifier]


def drawn(birds, kind, size, times):
    """The calls for the other Adelie penguins, and their sexes, from `size` of each sex."""
    table = birds.filter(species="Adelie").drop_nulls("sex")
    X, y = table.select("length", "depth", "flipper", "mass").to_numpy(), table["sex"].to_numpy()
    rng, found = np.random.default_rng(size), []
    for _ in range(times):
        train = np.concatenate(
            [rng.permutation(np.flatnonzero(y == c))[:size] for c in sorted(set(y))]
        )
        test = np.setdiff1d(np.arange(len(y)), train)
        found.append(
            kind()
            .fit(X[train], y[train])
            .decide(X[test], 0.95)
            .with_columns(sex=pl.Series(list(y[test])))
        )
    return pl.concat(found)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("size", [3, 5, 8, 15])
def test_calls_from_few_rows_are_right_or_not_made(birds, kind, size):
    calls = drawn(birds, kind, size, 30).filter(status="called")
    assert (calls["decision"] != calls["sex"]).sum() <= 0.06 * calls.height
    assert calls.height > 100 if size == 15 else size > 5 or not calls.height


@pytest.mark.parametrize("kind", KINDS)
def test_with_fifty_rows_a_class_most_calls_are_still_made(birds, kind):
    calls = drawn(birds, kind, 50, 10).filter(pl.col("probability") >= 0.95)
    assert (calls["status"] == "called").mean() >= 0.85


def test_given_parameters_need_no_allowance():
    model = LinearDiscriminant.from_params(means={"a": 0, "b": 1}, sds=1)
    calls = model.decide(np.linspace(-2.9, 3.9, 200)[:, None], 0.9)
    assert ((calls["status"] == "called") == (calls["probability"] >= 0.9)).all()


@pytest.fixture
def thin(sexing):
    """The penguins, with only four Gentoos sexed."""
    X, sex = sexing
    gentoo = np.flatnonzero((X["species"] == "Gentoo").to_numpy())
    return X, PerGroup(LinearDiscriminant(priors="uniform"), "species").fit(
        X, sex.clone().scatter(gentoo[4:], None)
    )


def test_four_birds_call_no_others(thin):
    X, model = thin
    calls = model.decide(X, 0.95).with_columns(X["species"])
    assert calls.filter(species="Gentoo")["probability"].max() > 0.99
    assert set(calls.filter(status="called")["species"]) == {"Adelie", "Chinstrap"}


def test_sound_groups_keep_their_equations(thin):
    rules = equation(thin[1].model_)
    assert list(rules) == ["Adelie", "Chinstrap"] and "too few rows" in rules.refused["Gentoo"]
    assert "Where species is Gentoo" in str(rules) and "too few rows" in str(rules)


def test_coverage_counts_the_calls_that_would_be_made(measured):
    X, y = measured
    rows = [*range(4), *range(160, 164)]
    result = culmen.evaluate(LinearDiscriminant(), X[rows, :2], y[rows])
    assert result.coverage.filter(certainty=0.95)["called"].item() == 0


@pytest.fixture(scope="module")
def mistyped(measured):
    """Several typos in each column, which widen the classes and hide each other."""
    X, y = measured
    cells = X.to_numpy().astype(float)
    for j in range(4):
        cells[[10 + j, 50 + j, 200 + j], j] *= 10
        cells[[90 + j, 300 + j], j] /= 10
    return pl.DataFrame(cells, X.columns), y


@pytest.mark.parametrize("kind", KINDS)
def test_impossible_values_are_atypical_despite_typos(measured, mistyped, kind, tmp_path):
    X = measured[0]
    kind().fit(*mistyped).save(tmp_path / "m.json")
    model = culmen.load(tmp_path / "m.json")
    assert model.model_.ranges["mass"] == (2700, 6300)
    assert (model.decide(X)["status"] == "atypical").mean() <= 0.01
    for name in X.columns:
        for factor in (10, 0.1, -1):
            slipped = X.with_columns(pl.col(name) * factor)
            for rows in (slipped, slipped.select(name)):
                assert (model.decide(rows)["status"] == "atypical").all()
            found = model.explain(slipped[0])
            assert (found.status, found.out_of_line) == ("atypical", (name,))


def test_limits_do_not_depend_on_the_batches(mistyped):
    X, y = mistyped
    model = NaiveBayes()
    for start in range(0, len(y), 7):
        model.partial_fit(X[start : start + 7], y[start : start + 7])
    assert model.model_.limits == NaiveBayes().fit(X, y).model_.limits


def test_limits_outlast_saving_and_learning_more(measured, tmp_path):
    X, y = measured
    NaiveBayes().fit(X, y).save(tmp_path / "m.json")
    model = culmen.load(tmp_path / "m.json").partial_fit(X[:2], y[:2])
    assert model.model_.limits == NaiveBayes().fit(X, y).model_.limits


def test_a_rare_grade_and_a_rare_class_are_possible():
    rng, y = np.random.default_rng(0), (np.arange(40_000) % 2000 == 7) * 1
    X = np.column_stack([rng.normal(50 + 900 * y, 5), rng.integers(1, 3, len(y))])
    X[:3, 1] = 3
    model = NaiveBayes().fit(X, y)
    assert (model.decide(X[(y == 1) | (X[:, 1] == 3)])["typicality"] > 0).all()


def test_several_gross_typos_are_all_found(mistyped):
    rows = {start + j for start in (10, 50, 200, 90, 300) for j in range(4)}
    result = culmen.evaluate(LinearDiscriminant(), *mistyped)
    assert rows <= set(result.suspects["row"]) and len(result.suspects) <= len(rows) + 2
    assert "the farthest 5" in result.text()


def test_a_row_must_fit_the_class_that_it_would_be_given():
    means, sds = {"common": [0.0], "rare": [6.0]}, {"common": [1.0], "rare": [1.0]}
    model = QuadraticDiscriminant.from_params(means=means, sds=sds, priors=[1e6, 1])
    call = model.decide([[4.0]]).row(0, named=True)
    assert model.typicality([[4.0]])[0, 1] > 0.01
    assert (call["likeliest"], call["status"]) == ("common", "atypical")
    assert call["typicality"] == model.typicality([[4.0]])[0, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_small_weights_are_still_rows(kind, tmp_path):
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 4)) + 6 * y[:, None]
    kind().fit(X, y, np.full(400, 0.01)).save(tmp_path / "m.json")
    model = culmen.load(tmp_path / "m.json")
    assert (model.decide(X, 0.95)["status"] == "called").mean() > 0.99
    np.testing.assert_allclose(model.model_.cases, 200)
    if kind is not BayesClassifier:
        np.testing.assert_allclose(
            model.partial_fit(X, y, None, np.full(400, 0.01)).model_.cases, 400
        )


def test_more_columns_than_rows_can_still_call():
    y = np.arange(200) % 2
    X, new = np.random.default_rng(0).normal(size=(2, 200, 400)) + 3 * y[:, None]
    assert (LinearDiscriminant().fit(X, y).decide(new, 0.95)["status"] == "called").mean() > 0.99


def echoes(rng, count):
    """Eight readings of one measurement, which the naive model takes for eight."""
    y = np.arange(count) % 2
    return rng.normal(2 * y)[:, None] + rng.normal(0, 0.1, (count, 8)), y


def in_one_fit(X, y, path):
    return NaiveBayes().fit(X, y)


def in_small_batches(X, y, path):
    model = NaiveBayes()
    for start in range(0, len(y), 50):
        model.partial_fit(X[start : start + 50], y[start : start + 50])
    return model


def from_a_file(X, y, path):
    NaiveBayes().fit(X, y).save(path)
    return culmen.load(path)


@pytest.mark.parametrize("make", [in_one_fit, in_small_batches, from_a_file])
def test_a_model_of_the_wrong_shape_calls_only_as_surely_as_it_was_right(make, tmp_path):
    rng = np.random.default_rng(0)
    model, (X, y) = make(*echoes(rng, 6000), tmp_path / "m.json"), echoes(rng, 40_000)
    calls = model.decide(X, 0.95)
    right, called = calls["likeliest"].to_numpy() == y, calls["status"].to_numpy() == "called"
    assert right[calls["probability"].to_numpy() >= 0.95].mean() < 0.88
    assert right[called].mean() > 0.935 and called.mean() > 0.3


def test_a_model_of_the_right_shape_calls_from_its_plain_probability():
    rng, y = np.random.default_rng(0), np.arange(20_000) % 2
    X = rng.normal(y[:, None], 1, (len(y), 4))
    calls = NaiveBayes().fit(X, y).decide(X, 0.95)
    assert calls.filter(status="undecided")["probability"].max() < 0.951


def test_the_rows_that_check_the_calls_are_in_no_pickle():
    X, y = echoes(np.random.default_rng(0), 300)
    for model in (NaiveBayes().fit(X, y), NaiveBayes().partial_fit(X, y)):
        stored = pickle.dumps(model)
        assert sum(cell.tobytes() in stored for cell in X[:, 0]) <= 2
        assert pickle.loads(stored).decide(X, 0.9).equals(model.decide(X, 0.9))


def test_a_handful_of_subjects_all_called_right_proves_little():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(4), 30)
    X = rng.normal(8 * (subject[:, None] % 2), 1, (120, 2))
    result = culmen.evaluate(LinearDiscriminant(), X, subject % 2, groups=subject)
    assert result.accuracy == 1 and result.accuracy_interval[0] < 0.55


def test_a_few_rows_of_long_tailed_amounts_rule_out_few_others():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (3000, 30)) * (rng.random((3000, 30)) < 0.3)
    model = NaiveBayes().fit(X[:40], np.arange(40) % 2)
    assert model.model_.impossible(model._values(X[40:])).any(axis=1).mean() < 0.01


def test_limits_do_not_widen_with_each_save(tmp_path):
    X, y = np.random.default_rng(0).normal(100, 5, (600, 1)), np.arange(600) % 2
    model = NaiveBayes()
    for start in range(0, 600, 10):
        model.partial_fit(X[start : start + 10], y[start : start + 10]).save(tmp_path / "m.json")
        model = culmen.load(tmp_path / "m.json")
    floor, ceiling = model.model_.limits["x0"]
    assert X.min() / 2.5 < floor < X.min() and X.max() < ceiling < 2 * X.max()


def test_coverage_counts_no_atypical_row_as_called():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(100 + 30 * y[:, None], 2, (200, 2))
    X[0, 0] *= 10
    assert culmen.evaluate(LinearDiscriminant(), X, y).coverage["called"].max() == 199
