"""Graphs, run by ONNX Runtime, against Python's posterior."""

import json

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from export import zoo
from tuning.test_blanks import visits

import culmen
from culmen import DataError
from culmen.export.onnx import rows, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


@pytest.fixture
def run(tmp_path):
    def score(model, frame):
        to_onnx(model, path := tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        assert [given.name for given in session.get_inputs()] == list(model.schema.names)
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(
            model.classes
        )
        feed = {
            name: frame[name].cast(pl.Float64).to_numpy()
            if model.schema.is_number(name)
            else frame[name].cast(pl.String).fill_null("").to_numpy()
            for name in model.schema.names
        }
        return session.run(["probabilities"], feed)[0]

    return score


def agrees(run, model, frame, limit=None):
    expected = model.posterior(zoo.values(model, frame if limit is None else limit))
    np.testing.assert_allclose(run(model, frame), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", zoo.CASES)
def test_equals_python_with_gaps_and_without(run, name):
    model, frame = zoo.case(name)
    agrees(run, model, frame)
    agrees(run, model, frame.drop_nulls())


@pytest.mark.parametrize("name", zoo.FAR)
def test_far_values(run, name):
    agrees(run, *zoo.far_rows(name))


@pytest.mark.parametrize(
    "name", ["NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant", "BayesClassifier"]
)
@pytest.mark.parametrize("borrow", [False, True])
def test_groups_and_unseen_levels_in_blocks(run, name, borrow, monkeypatch):
    monkeypatch.setattr(rows, "_MOST_ROWS", 50)
    birds = culmen.penguins().select("species", "island", *zoo.SIZES, "sex")
    model = culmen.PerGroup(getattr(culmen, name)(), "species", borrow).fit(birds, "sex").model_
    odd = birds.with_columns(
        pl.col("species").replace("Chinstrap", "Emperor"),
        pl.col("island").replace({"Dream": "DREAM", "Torgersen": "Anvers"}),
    )
    agrees(run, model, zoo.with_gaps(odd))


def test_a_blank_is_evidence_as_in_python(run):
    X, y = visits(600)
    model = culmen.BayesClassifier().fit(X, y).model_
    assert model.telling
    agrees(run, model, X)


def test_a_refused_row_and_an_empty_table(run):
    model, frame = zoo.case("poisson")
    frame = frame.drop_nulls()[:3].cast(pl.Float64)
    frame[1, 0] = -1
    assert np.isnan(run(model, frame)).all(axis=1).tolist() == [False, True, False]
    assert run(model, frame.clear()).shape == (0, len(model.classes))


def test_text_cannot_be_exported(tmp_path):
    model = culmen.NaiveBayes(families="text").fit(["red fish", "blue fish"] * 3, [0, 1] * 3)
    for export in (lambda: model.to_onnx(tmp_path / "m.onnx"), lambda: model.to_sql("t")):
        with pytest.raises(DataError, match="reads text"):
            export()
