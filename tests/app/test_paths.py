"""The app as a person meets it, against the commands that it says it ran."""

import shlex
import shutil
import zipfile
from contextlib import chdir

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import culmen
from culmen.cli import run
from culmen.data import FOLDER


def press(page, name, until):
    """Press a button, and wait out any progress page for one that has `until`."""
    page.evaluate("document.body.id = 'old'")
    page.get_by_role("button", name=name).first.click()
    page.locator(f"body:not(#old) :is({until}, #message)").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    return "".join(page.locator("#message").all_inner_texts())


def open_table(page, path):
    page.locator("[action=table] [type=file]").set_input_files(path)
    return press(page, "Open the table", ".columns")


def download(page, name, folder):
    with page.expect_download() as coming:
        page.get_by_role("link", name=f"Download {name}").click()
    coming.value.save_as(path := folder / f"app-{name}")
    return path


def repeat(page, folder):
    with chdir(folder):
        assert run(shlex.split(page.locator(".command").first.inner_text())[1:]) == 0


def taken_for(page, name):
    return (
        page.locator(".columns tr", has=page.get_by_text(name, exact=True))
        .locator("td")
        .nth(2)
        .inner_text()
    )


def test_from_a_sheet_to_calls_as_the_commands_would(page, tmp_path, capsys):
    shutil.copy(FOLDER / "penguins.csv", table := tmp_path / "birds.csv")
    assert not open_table(page, table)
    assert [taken_for(page, name) for name in ("species", "year")] == [
        "the classes",
        "left out: date",
    ]
    for name, value in {
        "target": "sex",
        "by": "species",
        "model": "linear",
        "role:island": "--exclude",
    }.items():
        page.locator(f'[name="{name}"]').select_option(value)
    assert not press(page, "Run the study", "#verdict")
    repeat(page, tmp_path)
    for name in ("model.json", "report.html"):
        assert download(page, name, tmp_path).read_bytes() == (tmp_path / name).read_bytes()
    page.locator("#fields input").first.fill("39")
    assert page.locator("#chances data").count() == 2

    page.get_by_role("link", name="4. Use the model").click()
    assert not press(page, "Call each row", "#result")
    assert "11 rows: " in page.locator("#result").inner_text()
    repeat(page, tmp_path)
    calls = culmen.read(tmp_path / "calls.xlsx")
    assert calls["sex"].null_count() == len(calls) == 11
    assert culmen.read(download(page, "calls.xlsx", tmp_path)).equals(calls)
    assert pl.read_csv(download(page, "calls.csv", tmp_path))["status"].equals(calls["status"])

    for button in ("Estimate class shares", "Explain it"):
        page.locator('[name="cell:species"]').select_option("Gentoo")
        page.locator('[name="cell:body_mass_g"]').fill("5200")
        assert not press(page, button, "#result")
        capsys.readouterr()
        repeat(page, tmp_path)
        assert set(capsys.readouterr().out.split()) <= set(
            page.locator("#result").inner_text().split()
        )
    assert not press(page, "Export", "#result")
    assert "=IF(" in download(page, "equation.txt", tmp_path).read_text("utf-8")
    assert "=IF(" in page.locator("#result").inner_text()


def test_a_saved_model_on_another_file(page, tmp_path):
    birds = culmen.penguins()
    culmen.NaiveBayes().fit(
        birds[::2]["bill_length_mm", "flipper_length_mm"], birds[::2]["species"]
    ).save(tmp_path / "old.json")
    birds[1::2].write_parquet(tmp_path / "new.parquet")
    page.locator("[action=model] [type=file]").set_input_files(tmp_path / "new.parquet")
    assert "new.parquet" in press(page, "Open the model", "[action=calls]")
    page.locator("[action=model] [type=file]").set_input_files(tmp_path / "old.json")
    assert not press(page, "Open the model", "[action=calls]")
    page.locator("[type=file]").set_input_files(tmp_path / "new.parquet")
    assert not press(page, "Call each row", "#result")
    assert "172 rows" in page.locator("#result").inner_text()
    page.get_by_text("More choices").first.click()
    page.locator("[name=target]").fill("species")
    assert not press(page, "Test the model", "#verdict")
    found = culmen.evaluate(culmen.load(tmp_path / "old.json"), birds[1::2], "species", refit=False)
    assert f"right {found.accuracy:.1%} of" in page.locator("#verdict").inner_text()


def test_a_messy_workbook_is_mended_from_the_page(page, tmp_path):
    name, rng = "<u>wing</u> {{ 7 * 7 }}", np.random.default_rng(0)
    with xlsxwriter.Workbook(tmp_path / "-field *.xlsx") as book:
        for title in ("2023", "2024"):
            sheet = book.add_worksheet(title)
            sheet.write_row(0, 0, ["Petrels, north cliff"])
            sheet.write_row(2, 0, ["Sex", name, "mass"])
            for row in range(60):
                mass = -999 if row % 20 == 7 else round(rng.normal(40, 3), 1)
                sheet.write_row(
                    3 + row, 0, ["FM"[row % 2], round(rng.normal(150 + row % 2 * 9, 3), 1), mass]
                )
    assert "Choose one with --sheet" in open_table(page, tmp_path / "-field *.xlsx")
    page.locator("[name=sheet][aria-invalid=true]").select_option("2024")
    assert "-999 looks like a code" in press(page, "Read it again", ".columns")
    page.locator("[name=model]").select_option("naive")
    page.get_by_role("link", name="Go to that choice").press("Enter")
    page.keyboard.type("-999")
    assert not press(page, "Update the preview", ".columns")
    assert taken_for(page, name) == "a measurement"
    page.get_by_text("More choices").click()
    page.locator("[name=select]").fill("two")
    assert "--select" in press(page, "Run the study", "#verdict")
    assert page.locator("[name=model]").input_value() == "naive"
    page.locator("[name=select][aria-invalid=true]").fill("")
    assert not press(page, "Run the study", "#verdict")
    assert "--sheet 2024 --missing=-999" in page.locator(".command").inner_text()
    assert page.locator("u").count() == 0 and name in page.locator("#data").inner_text()
    assert not press(page, "Make figures", "[href$=zip]")
    assert "figures/roc.pdf" in zipfile.ZipFile(download(page, "figures.zip", tmp_path)).namelist()


@pytest.mark.parametrize("content", [b"", b"\x00\xff" * 99, b"only\n"])
def test_a_bad_file_gets_a_message_and_a_way_on(page, tmp_path, content):
    (tmp_path / "bad.csv").write_bytes(content)
    assert "bad.csv" in open_table(page, tmp_path / "bad.csv")
    page.get_by_role("link", name="1. Table").click()
    assert not press(page, "Try the penguins", ".columns")


def test_long_work_shows_its_progress_and_can_be_cancelled(page, tmp_path):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(30_000, 20)).round(2)).with_columns(
        label=rng.integers(0, 20, 30_000)
    )
    table.write_csv(tmp_path / "long.csv")
    assert not open_table(page, tmp_path / "long.csv")
    page.locator('[name="role:column_3"]').select_option("--exclude")
    page.get_by_role("button", name="Run the study").first.click()
    page.get_by_text("Fitting, and testing").wait_for()
    assert press(page, "Cancel", ".columns").startswith("Cancelled")
    assert page.locator('[name="role:column_3"]').input_value() == "--exclude"
    assert not press(page, "Update the preview", ".columns")


def test_choices_and_results_outlive_other_files(page, tmp_path):
    birds = culmen.penguins().drop("island", "year").fill_null(999)
    birds.write_csv(table := tmp_path / "kept.csv")
    open_table(page, table)
    page.get_by_text("How to read the file").evaluate("one => one.parentNode.open = true")
    page.locator("[name=missing]").fill("999")
    page.locator("[name=model]").select_option("naive")
    assert not press(page, "Run the study", "#verdict")
    model = download(page, "model.json", tmp_path).rename(tmp_path / "model.json")

    page.get_by_role("link", name="1. Table").click()
    assert "is no table" in open_table(page, model)
    assert not open_table(page, table)
    assert page.locator("h1").inner_text() == "kept.csv"
    assert page.locator("[name=model]").input_value() == "naive"
    assert page.get_by_role("link", name="3. Report").count() == 1

    page.get_by_role("link", name="1. Table").click()
    page.locator("[action=model] [type=file]").set_input_files(model)
    assert not press(page, "Open the model", "[action=calls]")
    birds.write_csv(tmp_path / "more.csv")
    for _ in range(2):
        page.locator("[type=file]").set_input_files(tmp_path / "more.csv")
        assert not press(page, "Call each row", "#result")
        command = page.locator(".command").inner_text()
        assert command.startswith("culmen predict model.json more.csv --missing 999")
