"""A biologist's sheets: unsexed birds, codes for gaps, recaptures, and a report to share."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

FIT = "fit birds.csv --target Sex --model linear"


@pytest.fixture
def birds():
    random, male = np.random.default_rng(0), np.arange(60) % 2
    return pl.DataFrame(
        {
            "Ring": random.permutation(9000)[:60] + 1000,
            "Sex": np.where(male, "M", "F"),
            "Bill": random.normal(40 + 3 * male).round(1),
            "Wing": random.normal(300 + 9 * male, 5).round(),
        }
    )


def changed(birds, name, rows, values):
    return birds.with_columns(birds[name].clone().scatter(rows, values))


def test_unsexed_birds_are_no_class(cli, birds):
    changed(birds, "Sex", [0, 1, 2, 3], ["U", "unknown", "?", "Male"]).write_csv("birds.csv")
    done = cli(f"{FIT} --json")
    assert json.loads(done.out)["counts"] == {"F": 28, "Male": 29}
    assert "unlabelled: 'U' and 'unknown'" in done.err
    assert json.loads(cli(f"{FIT} --classes F,M,U --json").out)["counts"]["U"] == 1


@pytest.mark.parametrize("labels", [["known", "unknown"], ["F", "M", "U", "A"], ["U", "V", "W"]])
def test_unknown_may_be_a_class(cli, birds, labels):
    birds.drop("Sex").with_columns(kind=np.resize(labels, 60)).write_csv("birds.csv")
    found = json.loads(cli("fit birds.csv --target kind --model naive --json").out)
    assert set(found["counts"]) == set(labels)


def test_a_code_for_a_gap_is_not_learnt_from(cli, birds):
    changed(birds, "Wing", [4, 9], -999).write_csv("birds.csv")
    error = cli(FIT, 1).err
    assert "line 6, column 'Wing'" in error and "--missing=-999" in error
    coded = cli(f"{FIT} --missing=-999").out
    changed(birds, "Wing", [4, 9], None).write_csv("birds.csv")
    assert cli(FIT).out == coded
    changed(birds, "Wing", [4, 9], [-999, -3]).write_csv("birds.csv")
    assert "60 used" in cli(FIT).out


def test_far_zeros_are_pointed_out(cli, birds):
    changed(changed(birds, "Wing", [4], 0), "Bill", [9], 0).write_csv("birds.csv")
    assert "Zeros lie far out" in cli(FIT).err


def test_recaptures_are_held_out_together(cli, birds):
    pl.concat([birds] * 3).write_csv("birds.csv")
    done = cli(f"{FIT} --json")
    found, asked = json.loads(done.out), json.loads(cli(f"{FIT} --groups Ring --json").out)
    assert found["left_out"] == {"Ring": "identifier"} and "held out together" in done.err
    assert found["log_loss"] == asked["log_loss"]
    changed(pl.concat([birds] * 3), "Ring", [0, 1], None).write_csv("birds.csv")
    assert "180 used" in cli(FIT).out


def test_numbers_used_again_are_no_recaptures(cli):
    for target in ("Species", "Sex"):
        assert "together" not in cli(f"fit penguins_raw.csv --target {target} --model naive").err


def test_several_files_are_named_without_their_folders(cli, birds, tmp_path):
    folder = tmp_path / "private place"
    folder.mkdir()
    (folder / "a.csv").write_text("A title\n" + birds[:30].write_csv())
    changed(birds[30:], "Wing", [4], 3000).write_csv(folder / "b.csv")
    line = f"fit '{folder}/a.csv' 'private place/b.csv' --target Sex --model linear"
    done = cli(f"{line} '-o{folder}/m.json' --report='{folder}/r.html'")
    assert "private place/b.csv:6" in done.out
    page = Path(folder, "r.html").read_text()
    assert "private place" not in page and tmp_path.name not in page
    assert "culmen fit a.csv b.csv" in page and ">b.csv<" in page
    suspect = json.loads(cli(f"{line} --json").out)["suspects"][0]
    assert (suspect["file"], suspect["line"]) == ("private place/b.csv", 6)


@pytest.mark.parametrize("option", ["-o", "--report"])
def test_a_model_or_report_never_replaces_a_table(cli, birds, option):
    birds.write_csv("birds.csv")
    before = Path("penguins.csv").read_bytes()
    assert "only predict writes tables" in cli(f"{FIT} {option} penguins.csv", 1).err
    assert Path("penguins.csv").read_bytes() == before


def test_predict_reads_spellings_as_fit_does(cli):
    cli("fit penguins.csv --target species --features island,body_mass_g --model naive -o m.json")
    Path("new.csv").write_text("island,body_mass_g\nDream,4000\nDream.,4000\nMars,4000\n")
    done = cli("predict m.json new.csv")
    first, second, third = done.table["probability"]
    assert first == second != third and "'Mars'" in done.err and "Dream." not in done.err


def test_the_model_is_saved_even_if_the_report_fails(cli, birds, monkeypatch):
    def fail(*args, **options):
        raise MemoryError

    birds.write_csv("birds.csv")
    monkeypatch.setattr("culmen.report.write_report", fail)
    cli(f"{FIT} -o m.json --report r.html", 1)
    assert cli("predict m.json birds.csv").table.height == 60


@pytest.mark.parametrize("spelt", [["Male", "m", "Female", "f"], ["M", "M", "F", "F"]])
def test_only_unsexed_birds_are_unlabelled_however_the_rest_are_spelt(cli, birds, spelt):
    changed(birds, "Sex", [0, 1, 2, 3], spelt).write_csv("birds.csv")
    cli(f"{FIT} -o sex.json")
    typed = ["U", None, "M?", "male", "m", "M", "FEMALE", "f", "F "]
    changed(birds, "Sex", range(len(typed)), typed).write_csv("new.csv")
    done = cli("predict sex.json new.csv --unlabelled Sex")
    assert pl.read_csv(done.out.encode())["Ring"].equals(birds["Ring"][:3])
    assert "unlabelled: 'M?' and 'U'" in done.err
    assert "of 3 rows" in cli("shares sex.json new.csv --unlabelled Sex").out
