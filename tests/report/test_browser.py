"""The report as a person meets it: in Chromium, from a file."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import culmen
from culmen.report import write_report

MEASURED = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
BIRD = dict(zip(MEASURED, [44.5, 17.5, 196, 3900], strict=True))


def enter(page, cells):
    for name, value in cells.items():
        field = page.locator("#fields").get_by_label(name, exact=True)
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(label=value)
        else:
            field.fill(str(value))


def shown(page):
    chances = page.locator("#chances data").evaluate_all("all => all.map(one => +one.value)")
    return page.locator("#answer").get_attribute("data-status"), chances


@pytest.fixture(scope="module", params=["QuadraticDiscriminant", "BayesClassifier"])
def species(request, birds, tmp_path_factory):
    model, path = getattr(culmen, request.param)(), tmp_path_factory.mktemp("report") / "it.html"
    result = culmen.evaluate(model, birds.select(*MEASURED, "island"), birds["species"])
    result.report(path)
    return result.model, path


def test_the_calculator_gives_pythons_posterior(species, visit):
    model, path = species
    page, typed = visit(path), {}
    page.locator("#certainty").select_option("0")
    assert shown(page) == ("no_data", pytest.approx(model.priors_))
    for name, value in (BIRD | {"island": "Dream"}).items():
        enter(page, {name: value})
        typed[name] = value
        explanation = model.explain(typed)
        assert shown(page) == ("called", pytest.approx(explanation.posterior, abs=1e-9))
    assert page.locator("#call").inner_text().startswith(f"{explanation.likeliest}, ")
    page.get_by_role("button", name="Clear").click()
    assert shown(page)[0] == "no_data"


def test_the_calculator_guards_against_slips(species, visit):
    page = visit(species[1])
    enter(page, BIRD)
    right = shown(page)
    enter(page, {"bill_length_mm": " 44,5"})
    assert shown(page) == right
    enter(page, {"body_mass_g": 3.9})
    assert shown(page) == ("atypical", [])
    low, high = species[0].model_.ranges["body_mass_g"]
    assert f"body_mass_g ({low:g} to {high:g})" in page.locator("#why").inner_text()
    for slip in ["3,900", "3900 g", "1e999", "0x10"]:
        enter(page, {"body_mass_g": slip})
        assert shown(page) == ("invalid", [])


def test_a_doubtful_bird_is_undecided(species, visit):
    model, path = species
    page, bird = visit(path), {"flipper_length_mm": 193}
    enter(page, bird)
    explanation = model.explain(bird)
    call = f"{explanation.likeliest}, {explanation.posterior.max():.1%}"
    assert shown(page) == ("undecided", pytest.approx(explanation.posterior))
    page.locator("#certainty").select_option("0")
    assert page.locator("#call").inner_text() == call


def test_the_page_is_small_and_fits_a_phone(species, visit):
    page = visit(species[1])
    assert species[1].stat().st_size < 1_000_000
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    widths = page.locator("img").evaluate_all("all => all.map(one => one.naturalWidth)")
    assert len(widths) >= 4
    assert min(widths) > 200


def test_on_a_phone_the_answer_stays_in_view_and_the_focus_shows(species, visit):
    page = visit(species[1])
    page.set_viewport_size({"width": 360, "height": 260})  # As with the keyboard open.
    enter(page, BIRD | {"body_mass_g": "heavy"})
    assert page.locator("#brief").inner_text() == "Cannot read body_mass_g"
    assert 0 <= page.locator("#brief").bounding_box()["y"] < 200
    ring = "field => getComputedStyle(field).outlineStyle"
    assert page.locator("[aria-invalid=true]").evaluate(ring) == "solid"
    page.keyboard.press("Tab")
    assert page.locator("[aria-invalid=true]").evaluate(ring) == "none"


def test_in_print_every_heading_is_bound_to_what_follows(species, visit):
    page = visit(species[1])
    page.emulate_media(media="print")
    bound = "h => h.nextElementSibling && getComputedStyle(h.parentNode).breakInside"
    found = page.locator("h2, h3").evaluate_all(f"all => all.map({bound})")
    assert len(found) > 10 and set(found) == {"avoid"}


def test_each_group_has_its_own_calculator(birds, visit, tmp_path):
    model = culmen.PerGroup(culmen.LinearDiscriminant(), by="species")
    result = culmen.evaluate(model, birds.select("species", *MEASURED), birds["sex"])
    result.report(tmp_path / "sex.html")
    page = visit(tmp_path / "sex.html")
    assert page.locator("section").first.get_attribute("id") == "groups"
    page.locator("#certainty").select_option("0")
    enter(page, BIRD)
    for group in ["Adelie", "Chinstrap", "Gentoo"]:
        page.locator("#group").select_option(group)
        explanation = result.model.explain(BIRD | {"species": group})
        chances = [] if explanation.status == "atypical" else explanation.posterior
        assert shown(page) == (explanation.status, pytest.approx(chances, abs=1e-9))


def test_a_negative_count_is_refused(visit, tmp_path):
    X, y = pl.DataFrame({"eggs": [0, 1, 2, 1, 5, 7, 6, 9]}), [0] * 4 + [1] * 4
    culmen.evaluate(culmen.NaiveBayes(families="poisson"), X, y).report(tmp_path / "eggs.html")
    page = visit(tmp_path / "eggs.html")
    enter(page, {"eggs": -1})
    assert shown(page) == ("invalid", [])


def test_names_stay_text(visit, tmp_path):
    markup = "</script><u>{{ 7 * 7 }}</u><!--"
    classes = [f'"{markup}', "$x^2$ & '${1}`", "=1+1 \\"]
    columns, levels = [f"a {markup}", "__proto__", 'c" title="c'], [f"<u>{markup}", "  two  gaps"]
    rng, codes = np.random.default_rng(0), np.arange(120) % 3
    cells = [*(rng.normal(size=(2, 120)) + codes), rng.choice(levels, 120)]
    X = pl.DataFrame(dict(zip(columns, cells, strict=True)) | {markup: [markup, "b"] * 60})
    y = [None, *(classes[c] for c in codes[1:])]
    result = culmen.evaluate(culmen.PerGroup(culmen.NaiveBayes(), by=markup), X, y)
    result = replace(result, target=markup)
    write_report(
        result,
        tmp_path / "names.html",
        **dict.fromkeys(["command", "file_name", "data_hash"], markup),
        rows_left_out={markup: 1},
        columns_left_out={f"b {markup}": markup},
        notes=[markup],
        identifiers={markup: [markup] * 120},
    )
    page = visit(tmp_path / "names.html")
    assert page.locator("u, [title]").count() == 0
    assert page.locator("script").count() == 2
    assert markup in page.title()
    assert page.locator("#chances .name").all_text_contents() == classes
    assert page.locator("img").evaluate_all("all => all.every(one => one.naturalWidth > 0)")
    row = dict(zip(columns, [1.5, 0.5, levels[0]], strict=True))
    enter(page, row)
    assert shown(page)[1] == pytest.approx(result.model.explain(row | {markup: markup}).posterior)


@pytest.mark.filterwarnings("ignore::culmen.DataWarning")
def test_the_calculator_allows_for_typos_and_for_few_rows(birds, visit, tmp_path):
    few = birds.filter(species="Gentoo").drop_nulls("sex")[:24]
    X = few.select("bill_depth_mm", few["body_mass_g"].clone().scatter(0, 45_000))
    culmen.evaluate(culmen.LinearDiscriminant(), X, few["sex"]).report(tmp_path / "it.html")
    page = visit(tmp_path / "it.html")
    enter(page, {"body_mass_g": -5})
    assert shown(page)[0] == "atypical" and "body_mass_g" in page.locator("#why").inner_text()
    enter(page, {"body_mass_g": 5500, "bill_depth_mm": 16.3})
    page.locator("#certainty").select_option("0")
    assert shown(page)[0] == "called" and max(shown(page)[1]) > 0.99
    page.locator("#certainty").select_option("0.99")
    assert shown(page)[0] == "undecided" and "too few rows" in page.locator("#why").inner_text()
