"""Which pictures a report has where classes lack columns, and where one cannot be drawn."""

import base64
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

import culmen
from culmen import DataError, plot
from culmen.plot.subject import Subject

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")

MODELS = ["NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant", "BayesClassifier"]
LEFT_OUT = "A picture could not be drawn, and is left out"


def table(classes, width, lacking):
    """Column j was never measured in class `lacking[j]`. The first columns say the most."""
    y = np.arange(20 * classes) % classes
    X = np.random.default_rng(0).normal(size=(len(y), width)) + np.outer(y, range(width, 0, -1))
    for j, c in lacking.items():
        X[y == c, j] = np.nan
    return {f"size{j}": X[:, j] for j in range(width)}, np.array([f"k{c}" for c in y])


def page_of(result, folder):
    """The page, and the text of its main pictures."""
    result.report(folder / "it.html")
    page = (folder / "it.html").read_text("utf-8")
    section = re.search(r'<section id="picture">.*?</section>', page, re.S)[0]
    return page, [base64.b64decode(s).decode() for s in re.findall(r'base64,([^"]*)', section)]


@pytest.mark.parametrize(
    ("name", "classes", "width"),
    [*((name, 4, 4) for name in MODELS), (MODELS[1], 10, 3), (MODELS[0], 4, 2)],
)
def test_the_pictures_are_of_columns_that_every_class_has(tmp_path, name, classes, width):
    result = culmen.evaluate(getattr(culmen, name)(), *table(classes, width, {0: 1}))
    page, drawn = page_of(result, tmp_path)
    assert LEFT_OUT not in page
    assert len(drawn) == 2
    assert not any("size0" in svg for svg in drawn)
    assert ("Canonical score" in drawn[0]) == (width > 3)


def test_one_class_that_lacks_most_columns_does_not_cost_the_rest_theirs(tmp_path):
    result = culmen.evaluate(culmen.LinearDiscriminant(), *table(5, 8, dict.fromkeys(range(6), 2)))
    page, (scores, calls) = page_of(result, tmp_path)
    assert "Only the 4 classes with every column measured are shown." in page
    assert "Canonical score" in scores
    assert ">k2<" in calls and ">k2<" not in scores


def test_no_column_is_common_to_all(tmp_path):
    X, y = table(4, 3, {0: 1, 1: 1, 2: 3})
    result = culmen.evaluate(culmen.NaiveBayes(), X, y)
    page, drawn = page_of(result, tmp_path)
    assert LEFT_OUT not in page
    assert len(drawn) == 2 and all("none of k1" in svg for svg in drawn)
    with pytest.raises(DataError, match="measured in every class"):
        plot.canonical(result, ax=Figure().add_subplot())


def test_canonical_scores_say_which_columns_they_use():
    X, y = table(3, 3, {0: 1})
    ax = plot.canonical(culmen.LinearDiscriminant().fit(X, y), X, y, ax=Figure().add_subplot())
    assert "the 2 of 3 columns that all classes have" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize(
    ("owner", "name", "lost"),
    [(plot, "joint", 1), (plot, "confusion", 1), (Subject, "__init__", 3), (Figure, "savefig", 10)],
)
def test_a_picture_that_fails_leaves_a_line(tmp_path, monkeypatch, owner, name, lost):
    def fail(*args, **kwargs):
        raise ZeroDivisionError("<no ink>")

    result = culmen.evaluate(culmen.NaiveBayes(), *table(2, 2, {}))
    monkeypatch.setattr(owner, name, fail)
    page, _ = page_of(result, tmp_path)
    lines = re.findall(f"<figcaption[^>]*>{LEFT_OUT}.*?&lt;no ink&gt;</figcaption>", page)
    assert len(lines) == lost
    assert "Class by class" in page
