"""An output that cannot be replaced is named, and stays as it was."""

import errno
import os

import pytest

import culmen
from culmen.atomic import replacing
from culmen.cli import run


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_the_output_is_open_in_excel(tmp_path, monkeypatch, capsys, name):
    def refuse(source, target):
        raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))

    model, rows, out = tmp_path / "model.json", tmp_path / "rows.csv", tmp_path / name
    culmen.NaiveBayes().fit({"wing": [1.0, 2, 3, 7, 8, 9]}, list("aaabbb")).save(model)
    rows.write_text("wing\n1.5\n8.5\n")
    out.write_text("old")
    monkeypatch.setattr(os, "replace", refuse)
    assert run(["predict", str(model), str(rows), "-o", str(out)]) == 1
    assert capsys.readouterr().err.splitlines()[-1] == (
        f"Error: {out}: Access is denied. If it is open in another program, such as Excel, "
        "close it."
    )
    assert out.read_text() == "old"
    assert set(tmp_path.iterdir()) == {model, rows, out}


@pytest.mark.parametrize("own", [True, False])
def test_an_error_in_writing_never_names_the_draft(tmp_path, own):
    with pytest.raises(OSError, match="No room") as caught, replacing(tmp_path / "out") as draft:
        raise OSError(errno.ENOSPC, "No room", str(draft) if own else "input.csv")
    assert caught.value.filename == (str(tmp_path / "out") if own else "input.csv")
