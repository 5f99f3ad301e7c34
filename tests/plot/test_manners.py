"""What every picture owes its user, whatever the data."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import culmen
from culmen import plot

OF_ROWS = [plot.cdfs, plot.densities, plot.joint, plot.regions, plot.canonical]
KINDS = ["BayesClassifier", "NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant"]


def written(ax):
    """The words of a picture as it is saved. Mathematics would come out in pieces."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return [node.text for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


def looks(ax):
    key = ax.get_legend()
    pairs = zip(key.get_texts(), key.legend_handles, strict=True)
    return {
        label.get_text(): (to_hex(line.get_color()), line.get_marker())
        for label, line in pairs
        if hasattr(line, "get_marker")
    }


def blobs(classes, rows=20, width=3):
    rng = np.random.default_rng(0)
    y = np.arange(classes * rows) % classes
    return rng.normal(size=(len(y), width)) + 3 * rng.normal(size=(classes, width))[y], y


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_looks_the_same_in_every_picture(birds, kind):
    model = getattr(culmen, kind)().fit(*birds)
    axes = [draw(model, *birds, ax=Figure().subplots()) for draw in OF_ROWS]
    axes.append(model.explain({"flipper": 193}).plot(Figure().subplots()))
    axes.append(plot.joint(model, classes=["Gentoo"], ax=Figure().subplots()))
    assert len({looks(ax)["Gentoo"] for ax in axes}) == 1


def test_26_classes_have_26_looks(ax):
    X, y = blobs(26)
    assert len(set(looks(plot.joint(culmen.NaiveBayes().fit(X, y), X, y, ax=ax)).values())) == 26


def test_names_stay_text():
    X, y = blobs(3, width=2)
    columns, classes = [r"$\frac{a$", "_<b>$x^2$"], np.array(["$a$ & $b$", "_hidden", r"\$5 <i>"])
    X, y = pl.DataFrame(X, columns), classes[y]
    result = culmen.evaluate(culmen.LinearDiscriminant(), X, y)
    for draw in [*OF_ROWS, plot.confusion]:
        assert set(classes) <= set(written(draw(result, ax=Figure().subplots())))
    assert set(columns) <= set(written(plot.joint(result, ax=Figure().subplots())))
    ax = result.model.explain({columns[1]: 1}).plot(Figure().subplots())
    assert f"+ {columns[1]} = 1" in written(ax)


def test_long_names_leave_room_for_the_picture():
    X, y = blobs(3, width=2)
    X, y = pl.DataFrame(X, ["a " * 200, "b\x00" * 200]), [f"{'c ' * 200}{own}" for own in y]
    ax = plot.joint(culmen.NaiveBayes().fit(X, y), X, y, ax=Figure(layout="constrained").subplots())
    written(ax)
    assert min(ax.get_position().size) > 0.5
    assert len(looks(ax)) == 3


def test_a_large_table_is_thinned_and_keeps_its_rare_class(ax):
    X, y = blobs(2, 50_000, 2)
    y[:12] = 2
    plot.joint(culmen.NaiveBayes().fit(X, y), X, y, ax=ax)
    drawn = [len(line.get_xdata()) for line in ax.lines]
    assert 1_000 < sum(drawn) < 2_000
    assert drawn[2] == 12
    assert f"{sum(drawn):,} of 100,000 rows" in ax.texts[0].get_text()


def test_one_wild_value_does_not_flatten_the_rest(ax):
    X, y = blobs(2, 50, 1)
    model = culmen.NaiveBayes().fit(X, y)
    X[0] = 1e9
    plot.densities(model, X, y, ax=ax)
    assert ax.get_xlim()[1] < 20
    assert ax.texts[0].get_text() == "1 row off the scale"


def test_the_default_pair_is_the_one_that_works_together(ax):
    rng = np.random.default_rng(0)
    y, size = np.arange(400) % 2, 5 * rng.normal(size=400)
    noise = rng.normal(size=(4, 400))
    X = pl.DataFrame(
        {"fair": y + noise[0], "a": size + y + noise[1] / 9, "idle": noise[2], "b": size}
    )
    plot.joint(culmen.NaiveBayes().fit(X, y), X, y, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


@pytest.mark.parametrize(
    ("draw", "arguments", "message"),
    [
        (plot.cdfs, {"column": "fliper_length_mm"}, "Did you mean 'flipper_length_mm'"),
        (plot.cdfs, {"column": "island"}, "holds categories"),
        (plot.cdfs, {"X": "island"}, "'island' holds categories"),
        (plot.densities, {"classes": ["Gento"]}, "Did you mean 'Gentoo'"),
        (plot.joint, {"columns": ["flipper"]}, "two numeric columns"),
        (plot.joint, {"point": [1]}, "point needs a value"),
        (plot.regions, {"certainty": 95}, "from 0 to 1"),
        (plot.confusion, {}, "culmen.evaluate"),
    ],
)
def test_mistakes_are_named(birds, ax, draw, arguments, message):
    with pytest.raises(culmen.DataError, match=message):
        draw(culmen.NaiveBayes().fit(*birds), ax=ax, **arguments)


def test_labels_of_another_target_are_refused(birds, ax):
    X, y = birds
    with pytest.raises(culmen.DataError, match="the model's classes are 'Adelie'"):
        plot.joint(culmen.NaiveBayes().fit(X, y), X, X["island"], ax=ax)


def test_a_new_figure_changes_no_setting():
    script = """
import matplotlib
matplotlib.use("svg")
before = dict(matplotlib.rcParams)
import culmen
model = culmen.NaiveBayes.from_params(means={"a": [0, 0], "b": [2, 1]}, sds=[1, 1])
assert len(culmen.plot.regions(model).figure.axes) == 1
assert dict(matplotlib.rcParams) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
