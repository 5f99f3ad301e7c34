"""The classical tests, against statsmodels, SciPy and R, and the advice that goes with them."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.multivariate import test_cov_oneway as cov_oneway
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.proportion import proportion_confint

import culmen
from culmen import LinearDiscriminant, NaiveBayes, PerGroup, QuadraticDiscriminant, evaluate
from culmen.study import statistics

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


@pytest.fixture(scope="module")
def result(measured):
    return evaluate(LinearDiscriminant(), *measured)


@pytest.fixture(scope="module")
def classes(measured):
    X, y = measured
    return [X.filter(y == label).to_numpy().astype(float) for label in y.unique().sort()]


def check(result, test, **more):
    return result.checks.filter(test=test, **more).row(0, named=True)


def test_box_m(result, classes):
    theirs = cov_oneway([np.cov(rows.T) for rows in classes], list(map(len, classes)))
    ours = check(result, "Box's M")
    assert result.checks.columns == ["test", "of", "statistic", "df", "p_value", "advice"]
    assert (ours["statistic"], ours["df"], ours["p_value"]) == pytest.approx(
        (theirs.statistic_base, theirs.df_chi2, theirs.pvalue_chi2), rel=1e-9
    )


# b1p, b2p and small.skew from mardia() in R's psych 2.6.1, whose covariance divides by n - 1.
@pytest.mark.parametrize(
    ("name", "n", "skew", "kurtosis", "chi_square"),
    [
        ("Adelie", 151, 0.918107232425, 22.566442492208, 23.752270221706),
        ("Chinstrap", 68, 2.97042252956, 28.54278333664, 35.77212382576),
        ("Gentoo", 123, 1.80376078889, 24.46700935612, 38.24912943221),
    ],
)
def test_mardia(result, name, n, skew, kurtosis, chi_square):
    first, second = (
        check(result, f"Mardia's {kind}", of=name) for kind in ("skewness", "kurtosis")
    )
    scale = n / (n - 1)
    assert first["statistic"] == pytest.approx(skew * scale**3, rel=1e-9)
    assert first["p_value"] == pytest.approx(stats.chi2.sf(chi_square * scale**3, 20), rel=1e-8)
    assert second["statistic"] == pytest.approx(kurtosis * scale**2, rel=1e-9)


def test_normal_samples_pass_as_often_as_they_should():
    rng = np.random.default_rng(0)
    found = [statistics.mardia(rng.normal(size=(30, 3))) for _ in range(1500)]
    rejected = np.mean([[test.p_value < 0.05 for test in pair] for pair in found], axis=0)
    assert rejected == pytest.approx(0.05, abs=0.02)


def test_wilks_and_the_canonical_tables(result, measured):
    X, y = measured
    design = np.column_stack([np.ones(len(y)), y == "Chinstrap", y == "Gentoo"]).astype(float)
    theirs = MANOVA(X.to_numpy().astype(float), design).mv_test([("class", np.eye(3)[1:])])
    values = theirs["class"]["stat"]["Value"]
    assert check(result, "Wilks' lambda")["statistic"] == pytest.approx(values["Wilks' lambda"])
    assert result.canonical.eigenvalues[0] == pytest.approx(values["Roy's greatest root"])
    assert result.canonical.raw == pytest.approx(result.model.canonical_.raw)


def test_each_column(birds):
    X, y = birds.select("length", "mass", "island", "sex"), birds["species"]
    found = evaluate(NaiveBayes(), X, y)
    expected = {}
    for name in ("length", "mass"):
        groups = [X[name].filter(y == label).drop_nulls() for label in y.unique()]
        expected[name] = "F test", stats.f_oneway(*groups)
    for name in ("island", "sex"):
        known = X[name].is_not_null()
        table = stats.contingency.crosstab(X[name].filter(known), y.filter(known)).count
        expected[name] = "Chi-square test", stats.chi2_contingency(table, correction=False)
    for name, (test, theirs) in expected.items():
        ours = check(found, test, of=name)
        assert (ours["statistic"], ours["p_value"]) == pytest.approx(theirs[:2], rel=1e-8)
    assert "alone it shows no difference" in check(found, "Chi-square test", of="sex")["advice"]


def test_holm():
    raw = [0.01, 0.04, 0.03, 0.5, 0.011]
    assert statistics.holm([*raw, np.nan])[:-1] == pytest.approx(
        multipletests(raw, method="holm")[1]
    )


def test_variance_inflation(result, classes):
    within = np.concatenate([rows - rows.mean(axis=0) for rows in classes])
    theirs = [variance_inflation_factor(within, j) for j in range(4)]
    assert check(result, "Variance inflation")["statistic"] == pytest.approx(max(theirs))
    assert result.model.equation().caution is None
    assert "Check" not in str(result)


def test_a_sum_among_its_parts_is_not_handed_out_as_sound():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    bill, skull, mass = rng.normal(size=(3, 120)) + 1.5 * y + 25
    head = bill + skull + 0.005 * rng.normal(size=120)
    found = evaluate(
        LinearDiscriminant(), {"bill": bill, "skull": skull, "head": head, "mass": mass}, y
    )
    said = "bill, skull and head nearly follow from each other"
    assert said in str(found)
    assert str(found.model.equation()).startswith(f"Caution: {said}")
    assert "not sound" in found.model.equation().caution


@pytest.mark.parametrize(
    ("model", "spread", "rows", "advised"),
    [
        (LinearDiscriminant, 4, 200, "quadratic"),
        (QuadraticDiscriminant, 1, 50, "linear"),
        (QuadraticDiscriminant, 4, 200, None),
        (LinearDiscriminant, 1, 200, None),
    ],
)
def test_the_account_advises_another_model_only_if_it_does_better(model, spread, rows, advised):
    y = np.arange(rows) % 2
    noise = np.random.default_rng(0).normal(size=(rows, 12))
    text = " ".join(
        str(evaluate(model(), noise * np.where(y, spread, 1)[:, None] + y[:, None], y)).split()
    )
    assert (f"The {advised} model does better" in text) if advised else ("Check" not in text)


def test_a_subject_counts_once_and_a_frequency_in_full(result, measured):
    X, y = measured
    thrice = np.repeat(np.arange(len(y)), 3)
    repeated = evaluate(LinearDiscriminant(), X[thrice], y[thrice], groups=thrice)
    assert repeated.checks["statistic"].to_list() == pytest.approx(result.checks["statistic"])
    table = {"deck": list("aabb")}, [0, 1, 0, 1]
    counted = evaluate(NaiveBayes(), *table, sample_weight=[30, 10, 12, 28])
    expected = stats.chi2_contingency([[30, 10], [12, 28]], correction=False).statistic
    assert check(counted, "Chi-square test")["statistic"] == pytest.approx(expected)


def test_each_group_is_checked_alone(sexing):
    X, y = sexing
    found = evaluate(PerGroup(LinearDiscriminant(), "species"), X, y).checks
    gentoo = X["species"] == "Gentoo"
    alone = evaluate(LinearDiscriminant(), X.filter(gentoo).drop("species"), y.filter(gentoo))
    assert found.filter(group="Gentoo").drop("group").equals(alone.checks)


def test_what_cannot_be_tested_says_so():
    X = np.random.default_rng(0).normal(size=(8, 9))
    row = check(evaluate(NaiveBayes(), X, np.arange(8) % 2), "Box's M")
    assert row["statistic"] is None and row["advice"].startswith("Not tested")


def test_descriptives_and_recall_intervals(birds):
    found = culmen.evaluate(LinearDiscriminant(), birds.select("length", "mass"), birds["sex"])
    mass = pl.col("mass")
    expected = birds.filter(sex="male").select(
        n=mass.count(), mean=mass.mean(), sd=mass.std(), min=mass.min(), max=mass.max()
    )
    row = found.descriptives.filter(pl.col("class") == "male", measurement="mass")
    assert row.select(expected.columns).row(0) == pytest.approx(expected.row(0))
    for row in found.per_class.to_dicts():
        theirs = proportion_confint(row["right"], row["rows"], method="wilson")
        assert (row["recall_low"], row["recall_high"]) == pytest.approx(theirs)


def test_subjects_of_two_classes_do_not_make_noise_significant():
    ring, small = np.repeat(np.arange(20), 6), 0
    y = (ring % 2) ^ (np.arange(120) % 6 == 0)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(20, 3))[ring] + 0.05 * rng.normal(size=(120, 3))
        small += check(evaluate(NaiveBayes(), X, y, groups=ring), "Wilks' lambda")["p_value"] < 0.05
    assert small <= 2


def test_a_borrowing_group_with_no_rings_is_counted_apart(sexing):
    X, y = sexing
    ring = [None if name == "Chinstrap" else str(i) for i, name in enumerate(X["species"])]
    found = evaluate(PerGroup(LinearDiscriminant(), "species", borrow=True), X, y, groups=ring)
    assert found.to_dict()["unscored"] == {"whose group is blank": 68}
