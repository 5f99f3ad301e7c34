"""Model files that a release wrote open, whole, in every later version. Never edit them."""

import json
import re
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest

import culmen
from culmen.families.registry import AnyDensity, AnySummary
from culmen.model.components.blend import AnyComponent
from culmen.model.transforms import Transform

FILES = sorted(Path(__file__).parent.glob("format-*/*.json"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def answers_of(path):
    answers = json.loads(path.with_suffix(".answers").read_text())
    return pl.DataFrame(answers["rows"]), answers


@each_file
def test_it_gives_the_same_answers_also_when_saved_again(path, tmp_path):
    rows, answers = answers_of(path)
    culmen.load(path).save(tmp_path / "again.json")
    for model in (culmen.load(path), culmen.load(tmp_path / "again.json")):
        assert model.classes_.tolist() == answers["classes"]
        np.testing.assert_allclose(model.predict_proba(rows), answers["probabilities"], rtol=1e-10)
        np.testing.assert_allclose(model.typicality(rows), answers["typicality"], rtol=1e-8)


@pytest.mark.filterwarnings("ignore::culmen.DataWarning")
@pytest.mark.parametrize("name", ["naive", "counts", "linear", "quadratic", "unmeasured"])
def test_a_fixed_model_still_holds_all_that_it_learnt(name):
    path = Path(__file__).with_name("format-1") / f"{name}.json"
    (rows, answers), model = answers_of(path), culmen.load(path)
    # Rows of no weight add nothing, but the model is estimated again from its summaries.
    model.partial_fit(rows, model.predict(rows), sample_weight=np.zeros(len(rows)))
    np.testing.assert_allclose(model.predict_proba(rows), answers["probabilities"], rtol=1e-8)


def test_every_kind_of_record_is_in_some_file():
    stored = {tag for path in FILES for tag in re.findall(r'"type": "(.*?)"', path.read_text())}
    kinds = (
        get_args(AnyDensity) + get_args(AnySummary) + get_args(Transform) + get_args(AnyComponent)
    )
    assert {kind.__struct_config__.tag for kind in kinds} <= stored
