"""The report from a file in Firefox, by Marionette, since Playwright needs a build of its own."""

import os
import shutil

import pytest

import culmen

BIRD = {"bill_length_mm": 44.5, "bill_depth_mm": 17.5, "body_mass_g": 3900}


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Firefox is not on PATH.")
    from marionette_driver.marionette import Marionette

    folder = tmp_path_factory.mktemp("firefox")
    log = str(folder / "log")
    driver = Marionette(bin=path, headless=True, port=0, workspace=str(folder), gecko_log=log)
    driver.start_session()
    yield driver
    driver.quit()
    driver.cleanup()


@pytest.mark.parametrize("name", ["LinearDiscriminant", "BayesClassifier"])
def test_the_page_works(firefox, birds, name, tmp_path):
    result = culmen.evaluate(getattr(culmen, name)(), birds.select(*BIRD), birds["species"])
    result.report(tmp_path / "it.html")
    firefox.set_window_rect(width=500, height=800)
    firefox.navigate((tmp_path / "it.html").as_uri())

    def each(selector, what):
        return firefox.execute_script(
            f"return [...document.querySelectorAll('{selector}')].map(one => {what})"
        )

    assert min(each("img", "one.naturalWidth")) > 200
    assert each("html", "one.scrollWidth - one.clientWidth") == [0]
    fields = firefox.find_elements("css selector", "#fields input")
    for field, value in zip(fields, BIRD.values(), strict=True):
        field.send_keys(str(value).replace(".", ","))
    expected = result.model.explain(BIRD).posterior
    assert each("#chances data", "+one.value") == pytest.approx(expected, abs=1e-9)
    fields[-1].send_keys("0")
    assert each("#answer", "one.dataset.status") == ["atypical"]
    assert each("#chances data", "one.value") == []
