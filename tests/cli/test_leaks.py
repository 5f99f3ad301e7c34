"""Noise must score as noise, whatever else the sheet carries; and real predictors must stay."""

import json

import numpy as np
import pandas as pd
import pytest

import culmen

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def table(X, y, **others):
    return pd.DataFrame(np.round(X, 3)).add_prefix("m").assign(**others, y=np.array(list("ABC"))[y])


def noise(rng, rows=160, width=6):
    """Sorted by class."""
    return rng.normal(size=(rows, width)), np.arange(rows) * 2 // rows


def remeasured(rng, subjects=50, times=4, error=0.3):
    X, y = noise(rng, subjects, 10)
    who = np.repeat(np.arange(subjects), times)
    return X[who] + rng.normal(0, error, (len(who), 10)), y[who], who


@pytest.fixture
def fit(cli):
    def run(frame, options="--model linear", code=0):
        frame.to_csv("t.csv", index=False)
        done = cli(f"fit t.csv --target y --json {options}", code)
        return done.err if code else json.loads(done.out)

    return run


def is_chance(found):
    low, high = found["accuracy_interval"]
    return low <= 0.5 <= high


LABELS = {
    "text": lambda rng, who: np.char.add("壺-", rng.permutation(50).astype(str))[who],
    "in order": lambda rng, who: who + 1,
    "scattered": lambda rng, who: rng.permutation(9000)[who] + 100,
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("labels", LABELS)
def test_subjects_are_no_feature_and_are_held_out_whole(fit, rng, labels, shuffled):
    X, y, who = remeasured(rng)
    frame = table(X, y, próbka=LABELS[labels](rng, who))
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    found = fit(frame, "--model quadratic")
    assert found["left_out"] == {"próbka": "subject"} and is_chance(found)
    assert found["accuracy"] == fit(frame, "--model quadratic --groups próbka")["accuracy"]
    assert fit(frame, "--model quadratic --groups none")["accuracy_interval"][0] > 0.6
    result = culmen.evaluate(culmen.QuadraticDiscriminant(), frame, "y")
    assert (result.left_out, result.accuracy) == (found["left_out"], found["accuracy"])


@pytest.mark.parametrize("subjects", [4, 5, 7])
@pytest.mark.parametrize("labels", [["Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus"], range(1, 8)])
def test_a_handful_of_subjects_is_known_by_its_measurements(fit, rng, labels, subjects):
    X, y, who = remeasured(rng, subjects, times=10)
    frame = table(X, y, Tier=np.array(labels)[who])
    found = fit(frame)
    assert found["left_out"] == {"Tier": "subject"} and found["accuracy_interval"][0] < 0.5
    assert found["accuracy"] == fit(frame, "--model linear --groups Tier")["accuracy"]


def test_the_default_model_is_not_sure_of_strangers(rng):
    X, y, who = remeasured(rng, error=0.05)
    result = culmen.evaluate(culmen.BayesClassifier(), table(X, y, who=who), "y")
    assert is_chance(result.to_dict())
    strangers = table(*noise(rng, 200, 10))
    assert (result.model.decide(strangers, 0.95)["status"] != "called").all()


def test_what_is_measured_on_a_subject_stays(fit, rng):
    X, y, who = remeasured(rng, times=12)
    others = {"Woche": np.tile(np.arange(1, 13), 50), "Alter": rng.integers(20, 400, 50)[who]}
    assert fit(table(X, y, Tier=who + 1, **others))["left_out"] == {"Tier": "subject"}


def test_near_copies_need_no_column(fit, rng):
    found = [fit(table(*remeasured(rng, error=0.03)[:2]), "--model quadratic") for _ in range(20)]
    assert all("nearly identical" in own["method"] for own in found)
    assert sum(map(is_chance, found)) >= 18


def test_a_batch_code(fit, rng):
    X, y = noise(rng)
    codes = np.array([[410, 430], [1720, 1750]])[y, rng.integers(2, size=len(y))]
    found = fit(table(X, y, lote=codes).sample(frac=1, random_state=0))
    assert found["left_out"] == {"lote": "batch"} and is_chance(found)


@pytest.mark.parametrize(
    ("reach", "shuffled"), [(160, False), (250, False), (9000, False), (200, True)]
)
def test_row_numbers_with_or_without_holes(fit, rng, reach, shuffled):
    frame = table(*noise(rng), номер=np.sort(rng.permutation(reach)[:160]))
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    found = fit(frame)
    assert found["left_out"] == {"номер": "identifier"} and is_chance(found)
    named = fit(frame, "--model linear --features '*,номер'")
    assert named["accuracy"] > 0.9 and "Used as you asked" in " ".join(named["notes"])


def test_evaluate_sets_columns_aside_by_position_too(rng):
    X, y = noise(rng)
    X = np.column_stack([np.arange(160), X])
    with pytest.warns(culmen.DataWarning, match=r"'x0' \(identifier\).*keep="):
        result = culmen.evaluate(culmen.LinearDiscriminant(), X, y)
    plain = culmen.LinearDiscriminant().fit(X[:, 1:], y)
    np.testing.assert_allclose(result.model.predict_proba(X), plain.predict_proba(X[:, 1:]))
    assert culmen.evaluate(culmen.LinearDiscriminant(), X, y, keep=[0]).accuracy > 0.9


def test_the_index_that_pandas_stores(cli, rng):
    frame = table(*noise(rng))
    frame.set_index(frame.index * 37.5 + rng.random(160)).sample(frac=0.8).to_parquet("t.parquet")
    found = json.loads(cli("fit t.parquet --target y --model linear --json").out)
    assert list(found["left_out"].values()) == ["identifier"] and len(found["columns"]) == 6


FORMULAS = {
    "line": lambda a, b, y: ((1.8 + 0.3 * y) * a + 4 - 2 * y).round(2),
    "sum": lambda a, b, y: a - 0.4 * b + 3 * y,
    "power": lambda a, b, y: ((0.02 + 0.004 * y) * a**2 * b).round(1),
    "product with the class": lambda a, b, y: a * y,
    "ratio and offset": lambda a, b, y: (64 - 20 * a / b + 5 * y).round(1),
    "difference and product": lambda a, b, y: ((45 - a) * b / 7 * (1 - 0.15 * y)).round(2),
    "coarsely rounded": lambda a, b, y: (0.6 * a + 0.5 * b + 3 * y).round(),
}


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_column_computed_from_the_class(fit, rng, formula, first):
    X, y = noise(rng)
    X = (30 + 2 * X).round(2)
    frame = table(X, y, masa=FORMULAS[formula](X[:, 0], X[:, 1], y))
    frame.loc[rng.random(160) < 0.1, "m3"] = np.nan
    found = fit(frame[["masa", *frame.columns.drop("masa")]] if first else frame)
    assert found["left_out"] == {"masa": "computed from the class"} and is_chance(found)
    assert "computed from the answer" in " ".join(found["notes"])


def test_one_formula_for_all_classes_is_no_leak(fit, rng):
    X, y = noise(rng)
    mass, height = (70 + 12 * y + 6 * X[:, 0]).round(1), (1.7 + 0.1 * y + 0.05 * X[:, 1]).round(2)
    others = {"mass": mass, "height": height, "index": (mass / height**2).round(1)}
    assert fit(table(X[:, 2:], y, **others, cube=(mass**3 / 1e4).round(1)))["left_out"] == {}


def test_the_other_indicators_of_the_target(fit, rng):
    X, _ = noise(rng)
    way = rng.integers(3, size=160)
    found = fit(table(X, (way == 0) * 1, walk=(way == 1) * 1, drive=(way == 2) * 1))
    assert set(found["left_out"]) == {"walk", "drive"}


@pytest.mark.parametrize("model", ["quadratic", "auto"])
def test_copies_and_weights_are_held_out_whole(fit, rng, model):
    frame = table(*noise(rng, 60, 8))
    twice, weighted = (
        fit(pd.concat([frame] * 2), f"--model {model}"),
        fit(frame.assign(w=2), f"--model {model} --weights w"),
    )
    assert is_chance(twice) and is_chance(weighted)
    if model == "quadratic":
        assert twice["log_loss"] == pytest.approx(weighted["log_loss"])
        assert twice["accuracy_interval"] == pytest.approx(weighted["accuracy_interval"])


def test_a_table_of_counts_equals_its_expanded_form(fit):
    counts = pd.DataFrame(
        {"deck": list("uullmm"), "y": list("ABABAB"), "n": [40, 9, 12, 33, 20, 21]}
    )
    weighted = fit(counts, "--model naive --weights n")
    expanded = fit(counts.loc[counts.index.repeat(counts.n)].drop(columns="n"), "--model naive")
    assert weighted["method"] == expanded["method"] == "exact leave-one-out"
    assert weighted["log_loss"] == pytest.approx(expanded["log_loss"])


def test_rows_with_a_blank_group_test_nothing(fit, rng):
    X, y, who = remeasured(rng)
    nest = np.where(np.arange(200) % 4 == 0, np.char.add("n", who.astype(str)), None)
    found = fit(table(X, y, nest=nest), "--model quadratic --groups nest")
    assert is_chance(found) and found["unscored"] == {"whose group is blank": 150}
    assert found["counts"] == {"A": 100, "B": 100}


def test_rows_that_cannot_be_judged_are_counted_apart(cli, fit, rng):
    X, y = noise(rng, 80, 2)
    frame = table(X + 3 * y[:, None], y)
    plain = fit(frame, "--model linear --priors uniform")
    empty = fit(pd.concat([frame, frame[["y"]][:30]]), "--model linear --priors uniform")
    assert empty["unscored"] == {"with nothing measured": 30}
    assert empty["accuracy"] == plain["accuracy"]
    lone = fit(pd.concat([frame, table([[9, -9]], [2])]))
    assert lone["unscored"] == {"whose class has no other case to learn from": 1}
    assert lone["auc"] > 0.95 and lone["rows"] == 80
    assert "neither right nor wrong: 1 row" in " ".join(cli("fit t.csv --target y").out.split())


def test_real_predictors_stay(cli, fit, rng):
    X, y = noise(rng, 200)
    size = X[:, 0] + 9 * y
    others = {
        "wing": (100 + 3 * size + rng.normal(size=200)).round(),
        "mass": (3000 + 210 * size + rng.normal(0, 60, 200)).round(),
        "altitude": (1985 + 9 * X[:, 1] + rng.normal(0, 3, 200)).round(),
        "toes": 3 + 2 * y + rng.integers(2, size=200),
        "habitat": np.array(["wood", "moor", "reef", "sand"])[2 * y + rng.integers(2, size=200)],
    }
    found = fit(table(X, y, **others).sort_values("mass"))
    assert found["left_out"] == {} and "groups" not in found["method"]
    assert "tells the classes apart on its own" in " ".join(found["notes"])
    assert "island" in json.loads(cli("fit penguins.csv --target species --json").out)["columns"]


@pytest.mark.parametrize(
    ("values", "softness"),
    [
        (np.repeat(np.arange(20) * 5, 10), 12.0),
        (np.repeat(np.arange(26, 36), 20), 0.33),
        (np.random.default_rng(0).integers(15, size=200), 0.3),
    ],
)
def test_a_dose_is_no_subject(fit, rng, values, softness):
    y = rng.logistic(values, softness) > (values.min() + values.max()) / 2
    found = fit(table(noise(rng, 200)[0], y * 1, dosis=values))
    assert found["left_out"] == {} and found["method"] == "exact leave-one-out"


@pytest.mark.parametrize("kind", ["clock", "ties", "tens", "decimals"])
def test_other_numberings(fit, rng, kind):
    at = np.arange(160)
    numbers = {
        "clock": 45000 + rng.random(160).cumsum().round(3),
        "ties": np.sort(rng.integers(400, size=160)),
        "tens": 10 * at,
        "decimals": at // 20 + (at // 4 % 5 + 1) / 10,
    }
    frame = table(*noise(rng), volg=numbers[kind])
    found = fit(frame.sample(frac=1, random_state=0) if kind == "tens" else frame)
    assert list(found["left_out"]) == ["volg"] and is_chance(found)


def test_a_large_count_is_no_unix_time(fit, rng):
    X, y = noise(rng)
    assert fit(table(X, y, bases=rng.normal(1.3e9 + 3e8 * y, 1e8).round()))["left_out"] == {}


def test_the_account_says_how_to_overrule(cli):
    account = " ".join(cli("fit penguins.csv --target species --model naive").out.split())
    assert "Left out: year (date). To use one, name it: --features '*,year'" in account


def test_years_are_dates_under_any_name(cli, fit, rng):
    X, y = noise(rng)
    frame = table(X, y, temporada=rng.integers(2015, 2018, 160))
    assert fit(frame, "--model linear -o m.json")["left_out"] == {"temporada": "date"}
    frame.assign(temporada=2024)[:20].to_csv("new.csv", index=False)
    assert set(cli("predict m.json new.csv").table["status"]) == {"called"}


def test_a_streamed_sorted_file_is_judged_all_over(fit, stream, rng):
    X, y, who = remeasured(rng)
    stream()
    found = fit(table(X, y, Tier=who + 1, masa=X[:, 0].round(3) * (1 + y)), "--model quadratic")
    assert set(found["left_out"]) == {"Tier", "masa"} and is_chance(found)


@pytest.mark.parametrize(("centre", "code"), [(-25, -999), (17, -9), (40, 999)])
def test_a_code_for_a_gap_is_refused(fit, rng, centre, code):
    X, y = noise(rng)
    frame = table(X + centre, y)
    frame.loc[::20, "m0"] = code
    assert f"--missing={code}" in fit(frame, code=1)
    assert fit(frame, "--model linear --literal m0")["rows"] == 160


def test_a_far_zero_is_a_gap_unless_zeros_are_common(fit, rng):
    X, y = noise(rng)
    frame = table(
        X + 17 + y[:, None], y, rain=rng.exponential(5, 160).round(1) * (rng.random(160) < 0.6)
    )
    frame.loc[::12, "m0"] = 0
    found, blanked = fit(frame), fit(frame.assign(m0=frame.m0.replace(0, np.nan)))
    assert found["log_loss"] == blanked["log_loss"]
    assert [note for note in found["notes"] if "taken as a gap" in note and "'m0'" in note]
    assert "'rain'" not in " ".join(found["notes"])


def test_a_column_with_no_labelled_value_is_listed_as_left_out(fit, rng):
    frame = table(*noise(rng), fat=np.nan)
    frame.loc[:5, "y"], frame.loc[:5, "fat"] = None, [1, 3, 2, 2, 4, 1]
    found = fit(frame)
    assert found["left_out"] == {"fat": "empty"} and "fat" not in found["columns"]


def test_a_repeated_name_matters_only_if_it_is_used(fit, rng):
    frame = table(*noise(rng)).rename(columns={"m4": "moult", "m5": "moult"})
    assert "'moult' is repeated" in fit(frame, code=1)
    assert len(fit(frame, "--model linear --exclude moult")["columns"]) == 4
