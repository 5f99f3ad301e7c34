"""Each way of asking for a picture draws what the full call draws."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import culmen
from culmen import plot

pytestmark = pytest.mark.filterwarnings("error")
PAIR = ["flipper_length_mm", "bill_length_mm"]


def drawn(draw, *arguments, **options):
    ax = draw(*arguments, ax=Figure().subplots(), **options)
    return np.concatenate([line.get_xydata().ravel() for line in ax.lines] + [ax.get_xlim()])


@pytest.mark.parametrize(
    ("draw", "kind", "columns"),
    [
        (plot.cdfs, culmen.NaiveBayes, PAIR[:1]),
        (plot.densities, culmen.NaiveBayes, PAIR[:1]),
        (plot.regions, culmen.QuadraticDiscriminant, PAIR[:1]),
        (plot.joint, culmen.QuadraticDiscriminant, PAIR),
    ],
)
def test_a_table_needs_no_model(birds, draw, kind, columns):
    X, y = birds[0].select(columns), birds[1]
    full = drawn(draw, kind().fit(X, y), X, y)
    assert drawn(draw, X, y=y) == pytest.approx(full, nan_ok=True)
    assert drawn(draw, culmen.penguins().to_pandas(), "species", columns) == pytest.approx(
        full, nan_ok=True
    )
    if len(columns) == 1:
        assert drawn(draw, X.to_series(), y) == pytest.approx(full, nan_ok=True)


def test_columns_may_follow_the_model(birds):
    model = culmen.QuadraticDiscriminant().fit(*birds)
    assert (drawn(plot.cdfs, model, "body") == drawn(plot.cdfs, model, column="body")).all()
    for given in ([PAIR], PAIR):
        ax = plot.joint(model, *given, ax=Figure().subplots())
        assert [ax.get_xlabel(), ax.get_ylabel()] == PAIR


def test_a_table_of_only_the_columns_shown_is_enough(birds):
    X, y = birds
    model = culmen.NaiveBayes().fit(X, y)
    assert (
        drawn(plot.joint, model, X[PAIR], y, PAIR) == drawn(plot.joint, model, X, y, PAIR)
    ).all()


def test_what_cannot_be_drawn_is_named(birds):
    with pytest.raises(culmen.DataError, match="not fitted yet"):
        plot.joint(culmen.NaiveBayes(), *birds)
    with pytest.raises(culmen.DataError, match="needs each row's class"):
        plot.cdfs(birds[0])
    with pytest.raises(culmen.DataError, match="shows one column"):
        plot.cdfs(*birds, PAIR)
    with pytest.raises(culmen.DataError, match="The order is"):
        plot.cdfs(birds[0], PAIR[0], birds[1])
    model = culmen.NaiveBayes().fit(*birds)
    with pytest.raises(culmen.DataError, match="The order is"):
        plot.cdfs(model, PAIR[0], *birds)
    with pytest.raises(culmen.DataError, match=r"model\.explain"):
        plot.steps(model)


def test_two_columns_may_be_given_apart(birds):
    assert (drawn(plot.joint, *birds, *PAIR) == drawn(plot.joint, *birds, PAIR)).all()
