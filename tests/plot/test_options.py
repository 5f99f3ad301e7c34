"""Colours, contour levels, several new points, and pictures that survive printing in grey."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import culmen
from culmen import DataError, plot
from culmen.plot import style

PAIR = ["bill_length_mm", "bill_depth_mm"]


def axes():
    return Figure((5.6, 4.2), layout="constrained").add_subplot()


@pytest.fixture(scope="module")
def result():
    birds = culmen.penguins()
    return culmen.evaluate(culmen.LinearDiscriminant(), birds.select(PAIR), birds["species"])


@pytest.mark.parametrize(
    "name", ["cdfs", "densities", "joint", "regions", "canonical", "qq", "roc", "precision_recall"]
)
def test_colours(result, name):
    draw = getattr(plot, name)
    for colors, expected in [(["k", "r", "b"], "r"), ({"Chinstrap": "gold"}, "gold")]:
        key = draw(result, colors=colors, ax=axes()).get_legend()
        assert key.legend_handles[1].get_color() == expected
    for wrong in ["red", ["red"], {"Adelie": "reed"}, {"Emperor": "red"}]:
        with pytest.raises(DataError):
            draw(result, colors=wrong, ax=axes())


def test_classes_differ_without_colour():
    looks = [style.Look(c) for c in range(4)]
    assert len({look.dashes for look in looks}) == len({look.marker for look in looks}) == 4
    assert looks[0].hollow != looks[1].hollow


def test_a_contour_holds_its_share(result):
    ax = plot.joint(result, levels=0.8, classes="Gentoo", ax=axes())
    (contour,) = ax.collections
    rows, labels = result.model.sample(20_000, 0)
    inside = contour.get_paths()[0].contains_points(rows.to_numpy()[labels == "Gentoo"])
    assert inside.mean() == pytest.approx(0.8, abs=0.015)
    with pytest.raises(DataError, match="shares of a class"):
        plot.joint(result, levels=[50, 95], ax=axes())


def test_several_points_in_any_form(result):
    new = culmen.penguins()[[0, 200, 300]]
    expected = new.select(PAIR).to_numpy()
    forms = [new, new.to_pandas(), expected, new.select(PAIR).rows(), new.select(PAIR).to_dicts()]
    for point in [*forms, new.select(PAIR).to_dict(as_series=False)]:
        ax = plot.joint(result, point=point, ax=axes())
        (stars,) = (line for line in ax.lines if line.get_marker() == "*")
        assert stars.get_xydata() == pytest.approx(expected)
    (stars,) = (
        x for x in plot.canonical(result, point=new, ax=axes()).lines if x.get_marker() == "*"
    )
    assert stars.get_xydata() == pytest.approx(np.asarray(result.model.transform(new.select(PAIR))))
    for point in ([35, 70], new[PAIR[0]][:2], new.to_pandas()[PAIR[0]][:2]):
        ax = plot.densities(result, column=PAIR[0], point=point, ax=axes())
        assert {"1", "2"} <= {text.get_text() for text in ax.texts}
        assert ax.get_xlim()[1] > max(point)


@pytest.mark.parametrize("name", ["joint", "canonical", "regions"])
def test_labels_do_not_overprint(name):
    rng, y = np.random.default_rng(0), np.arange(900) % 30
    X = rng.normal(size=(900, 2)) + 0.6 * rng.normal(size=(30, 2))[y]
    labels = [f"Group {c}" for c in y]
    model = culmen.LinearDiscriminant().fit(X, labels)
    ax = getattr(plot, name)(model, X, labels, point=[(0, 0), (0.01, 0)])
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_weight() == "bold"]
    assert len(boxes) > 10
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_a_normal_class_follows_the_diagonal():
    X, y = np.random.default_rng(0).normal(size=(4000, 3)), np.arange(4000) % 2
    X[y == 1] = np.exp(X[y == 1])
    _, normal, skewed = plot.qq(X, y, ax=axes()).lines
    assert np.median(abs(np.diff(normal.get_xydata()))) < 0.03
    assert np.median(abs(np.diff(skewed.get_xydata()))) > 0.2


def test_the_curves_are_the_results(result):
    line = plot.learning_curve(result, ax=axes()).lines[0]
    assert line.get_ydata() == pytest.approx(result.learning_curve["accuracy"].to_numpy())
    x, y = plot.roc(result, classes="Chinstrap", ax=axes()).lines[1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(result.per_class["auc"][1])
