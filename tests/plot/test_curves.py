"""What is drawn equals what SciPy and the model say."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

import culmen
from culmen import plot
from culmen.families.categorical import Categorical
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.mixture import Mixture
from culmen.model.term import Term
from culmen.model.transforms import Bins, Power

FLIPPER, BILL = "flipper_length_mm", "bill_length_mm"


def fitted_lines(ax):
    return [line for line in ax.lines if line.get_markevery() is not None]


def own(birds, column, species):
    X, y = birds
    return X[column].filter(y == species).drop_nulls().to_numpy()


@pytest.mark.parametrize("kind", ["NaiveBayes", "QuadraticDiscriminant"])
@pytest.mark.parametrize(("draw", "law"), [(plot.densities, "pdf"), (plot.cdfs, "cdf")])
def test_curves_are_each_class_normal(birds, ax, kind, draw, law):
    model = getattr(culmen, kind)().fit(*birds)
    assert draw(model, *birds, FLIPPER, ax=ax) is ax
    assert ax.get_xlabel() == FLIPPER
    for line, species in zip(fitted_lines(ax), model.classes_, strict=True):
        values = own(birds, FLIPPER, species)
        normal = stats.norm(values.mean(), values.std(ddof=1))
        assert np.allclose(line.get_ydata(), getattr(normal, law)(line.get_xdata()), atol=1e-4)


def test_steps_are_the_empirical_distribution(birds, ax):
    plot.cdfs(culmen.NaiveBayes().fit(*birds), *birds, FLIPPER, classes=["Gentoo"], ax=ax)
    x, shares = ax.lines[0].get_data()
    assert np.allclose(shares, stats.ecdf(own(birds, FLIPPER, "Gentoo")).cdf.evaluate(x))


def test_heavy_tails_beyond_the_axes_are_counted(ax):
    X, y = np.array([[0.0], [1], [3], [7], [8], [10]]), [0, 0, 0, 1, 1, 1]
    plot.cdfs(culmen.NaiveBayes(estimate="predictive").fit(X, y), X, y, ax=ax)
    x, shares = fitted_lines(ax)[0].get_data()
    student = stats.t(2, X[:3].mean(), X[:3].std(ddof=1) * np.sqrt(4 / 3))
    assert np.allclose(shares, student.cdf(x), atol=1e-4)


def test_counts_follow_poisson(ax):
    X, y = np.array([[0], [1], [2], [5], [7], [9]]), [0, 0, 0, 1, 1, 1]
    model = culmen.NaiveBayes(families="poisson").fit(X, y)
    rate = model.model_.terms[0].density.rate[1, 0]
    for draw, law in [(plot.densities, stats.poisson.pmf), (plot.cdfs, stats.poisson.cdf)]:
        ax.clear()
        x, heights = fitted_lines(draw(model, X, y, ax=ax))[1].get_data()
        assert np.allclose(heights, law(x, rate))


def test_a_transformed_mixture_is_drawn_in_its_own_units(ax):
    """Weights of evidence, and terms that do not describe, leave the curve alone."""
    plain = culmen.QuadraticDiscriminant().fit(np.eye(8)[:, :3] + np.eye(8)[:, 3:6], [0, 1] * 4)
    means = np.array([[-1.0, 0, 0], [1.5, 0, 0], [0, 1, 1]])
    parts = Correlated(means, np.tile(0.15 * np.eye(3) + 0.1, (3, 1, 1)))
    shape = Term(
        (0, 1, 2), Mixture(parts, (2, 1), np.array([0.3, 0.7, 1])), (Power(5, 2, 0.4),) * 3, 0.3
    )
    bins = Categorical((np.array([[0.1, 0.9], [0.8, 0.2]]),))
    model = replace(plain.model_, terms=(shape, Term((0,), bins, (Bins((5.0,)),), 1.0, False)))
    x, heights = fitted_lines(plot.densities(model, column=0, ax=ax))[0].get_data()

    def cdf(at):
        z = stats.yeojohnson((at - 5) / 2, 0.4)
        return 0.3 * stats.norm.cdf(z, -1, 0.5) + 0.7 * stats.norm.cdf(z, 1.5, 0.5)

    assert np.allclose(heights, (cdf(x + 1e-6) - cdf(x - 1e-6)) / 2e-6, atol=1e-6)


def test_a_new_point_is_marked_at_its_likelihoods(birds, ax):
    model = culmen.NaiveBayes().fit(*birds)
    plot.densities(model, *birds, "flipper", point=193, ax=ax)
    heights = [line.get_ydata()[0] for line in ax.lines if list(line.get_xdata()) == [193]]
    assert np.allclose(heights, model.explain({FLIPPER: 193}).steps[0].likelihood)


def test_levels_are_bars_of_shares(birds, ax):
    plot.densities(culmen.NaiveBayes().fit(*birds), *birds, "island", classes="Adelie", ax=ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["Biscoe", "Dream", "Torgersen"]
    assert np.allclose([bar.get_width() for bar in ax.patches], np.array([44, 56, 52]) / 152)


def test_levels_of_many_classes_are_a_table(ax):
    y = np.arange(120) // 12
    X = {"eggs": np.where(np.arange(120) % 12 < y, "many", "few")}
    plot.densities(culmen.NaiveBayes().fit(X, y), X, y, ax=ax)
    many = [label.get_text() for label in ax.texts if label.get_position()[0] == 1.5]
    assert many == [f"{count / 12:.0%}" for count in range(1, 10)]


def test_word_counts_have_no_curve_of_their_own(ax):
    X, y = np.array([[3, 0], [2, 1], [0, 4], [1, 2]]), [0, 0, 1, 1]
    plot.cdfs(culmen.NaiveBayes(families="multinomial").fit(X, y), X, y, ax=ax)
    assert (len(ax.lines), fitted_lines(ax)) == (2, [])


def test_contours_are_the_chi_square_ellipses(birds, ax):
    X, y = birds[0].select(BILL, FLIPPER, "body_mass_g"), birds[1]
    model = culmen.QuadraticDiscriminant().fit(X, y)
    plot.joint(model, X, y, (BILL, FLIPPER), classes=["Gentoo"], ax=ax)
    precision = np.linalg.inv(model.covariances_[2, :2, :2])
    for contour, share in zip(ax.collections, [0.95, 0.5], strict=True):
        offsets = contour.get_paths()[0].vertices - model.means_[2, :2]
        distances = ((offsets @ precision) * offsets).sum(axis=1)
        assert np.allclose(stats.chi2.cdf(distances, 2), share, atol=0.01)


def test_the_undecided_band_is_where_the_model_is_unsure(birds, ax):
    model = culmen.LinearDiscriminant().fit(*birds)
    plot.regions(model, *birds, (BILL, FLIPPER), certainty=0.9, ax=ax)
    band = ax.collections[0].get_paths()[0]
    points = np.random.default_rng(0).uniform([33, 175], [58, 230], (300, 2))
    rows = {name: [None] * 300 for name in birds[0].columns}
    top = model.predict_proba(rows | {BILL: points[:, 0], FLIPPER: points[:, 1]}).max(axis=1)
    clear = abs(top - 0.9) > 0.01
    assert 10 < (top < 0.9).sum() < 200
    assert (band.contains_points(points) == (top < 0.9))[clear].all()


def test_regions_of_one_column_are_posterior_curves(birds, ax):
    X, y = birds[0].select(FLIPPER), birds[1]
    model = culmen.NaiveBayes().fit(X, y)
    lines = fitted_lines(plot.regions(model, X, y, ax=ax))
    expected = model.predict_proba({FLIPPER: lines[0].get_xdata()})
    assert np.allclose(np.array([line.get_ydata() for line in lines]).T, expected)


def test_a_class_gets_no_curve_for_what_it_never_had_measured(ax):
    X = np.random.default_rng(0).normal(size=(30, 2))
    X[:10, 1] = np.nan
    with pytest.warns(culmen.DataWarning):
        model = culmen.NaiveBayes().fit(X, np.arange(30) // 10)
    assert len(fitted_lines(plot.densities(model, column=1, ax=ax))) == 2


def test_steps_run_from_prior_to_posterior(birds, ax):
    explanation = culmen.NaiveBayes().fit(*birds).explain({FLIPPER: 193, BILL: 48})
    explanation.plot(ax)
    widths = np.reshape([bar.get_width() for bar in ax.patches], (3, 3)).T
    assert np.allclose(widths, [explanation.prior, *(s.posterior for s in explanation.steps)])
