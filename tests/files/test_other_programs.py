"""Files as Excel, SPSS, Stata, R, Weka and pandas write them."""

import bz2
import datetime as dt
import gzip
import lzma
import subprocess
import sys

import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlwt

from culmen import DataError
from culmen.files.chunk import Options
from culmen.files.source import Files


@pytest.fixture(params=["xlsx", "xls"])
def book(request, read, tmp_path):
    """Read rows that begin at C2 of a second sheet. A merge is a column, a first and a last row."""
    path = tmp_path / f"birds.{request.param}"

    def run(rows, merges=(), **options):
        cells = [(i + 1, j + 2, own) for i, row in enumerate(rows) for j, own in enumerate(row)]
        spans = [(top + 1, end + 1, j + 2) for j, top, end in merges]
        write = write_xlsx if request.param == "xlsx" else write_xls
        write(path, [cell for cell in cells if cell[2] is not None], spans)
        return read(None, path.name, **options)

    return run


def write_xlsx(path, cells, spans):
    book = openpyxl.Workbook()
    book.active.merge_cells("C3:C40")
    sheet = book.create_sheet("R & D")
    for i, j, cell in cells:
        sheet.cell(i + 1, j + 1, cell)
    for top, end, j in spans:
        sheet.merge_cells(None, top + 1, j + 1, end + 1, j + 1)
    book.save(path)


def write_xls(path, cells, spans):
    book = xlwt.Workbook()
    book.add_sheet("empty").merge(2, 39, 2, 2)
    sheet = book.add_sheet("R & D")
    formats = {dt.time: "h:mm", dt.timedelta: "[h]:mm", dt.date: "yyyy-mm-dd"}
    for i, j, cell in cells:
        style = xlwt.easyxf(num_format_str=formats.get(type(cell), "General"))
        if cell == "#DIV/0!":
            sheet.row(i).set_cell_error(j, cell)
        else:
            sheet.write(i, j, cell / dt.timedelta(1) if type(cell) is dt.timedelta else cell, style)
    for top, end, j in spans:
        sheet.merge(top, end, j, j)
    book.save(path)


def test_merged_cells_count_in_each_row_and_plain_blanks_stay(book):
    rows = [["site", "kind", "wing"], ["A1", "alba", 1.5], [None, None, 2.5], [None, None, 3.5]]
    rows += [[None, "rubra", 4.5], [None] * 3, [None, None, 1.23456789012]]
    assert book(rows, [(0, 1, 4), (1, 1, 2), (1, 4, 9)]).to_dict(as_series=False) == {
        "site": ["A1"] * 4 + [None],
        "kind": ["alba", "alba", None, "rubra", "rubra"],
        "wing": [1.5, 2.5, 3.5, 4.5, 1.23456789012],
    }


def test_a_multi_index_from_pandas(read, tmp_path):
    frame = pd.DataFrame({"kind": [*"aaabbb"], "bird": [*"uvwxyz"], "wing": range(60, 66)})
    frame.set_index(["kind", "bird"]).to_excel(tmp_path / "b.xlsx", engine="openpyxl")
    assert read(None, "b.xlsx").to_dict(as_series=False) == frame.to_dict("list")


def test_times_durations_and_old_dates(book):
    rows = [
        ["at", "held", "day"],
        [dt.time(9, 30), dt.timedelta(hours=26, minutes=5), dt.date(1900, 6, 1)],
        [dt.time(0, 0), dt.timedelta(hours=48), dt.date(1900, 7, 9)],
        [dt.time(7, 7, 10), dt.timedelta(seconds=303), None],
    ]
    assert book(rows).rows() == [
        ("09:30", "26:05", "1900-06-01"),
        ("00:00", "48:00", "1900-07-09"),
        ("07:07:10", "00:05:03", None),
    ]


def test_a_failed_formula_in_either_kind_of_workbook(book):
    rows = [["kind", "wing"], ["a", 1.5], ["b", "#DIV/0!"], ["a", 2.5]]
    with pytest.raises(DataError, match="row 4, column 'wing': '#DIV/0!' is a formula"):
        book(rows)
    assert book(rows, missing="#DIV/0!")["wing"].to_list() == [1.5, None, 2.5]


@pytest.mark.parametrize("packed", [False, True])
def test_spss_labels_and_declared_gaps(read, tmp_path, packed):
    columns = {
        "sex": [1.0, 2, 9, 3, None],
        "wing": [61.5, -1, 999, 70.25, 66],
        "site": ["N", "S", "X", "N", ""],
        "score": [1.0, 2, 3, 4, 5],
    }
    pyreadstat.write_sav(
        pl.DataFrame(columns, strict=False),
        tmp_path / "b.sav",
        compress=packed,
        variable_value_labels={
            "sex": {1: "mâle", 2: "female", 9: "not seen"},
            "site": {"N": "north", "S": "south"},
            "score": {1: "thin", 5: "fat"},
        },
        missing_ranges={"sex": [9], "wing": [-1, {"lo": 900, "hi": 999}], "site": ["X"]},
    )
    assert read(None, "b.sav").to_dict(as_series=False) == {
        "sex": ["mâle", "female", None, "3", None],
        "wing": [61.5, None, None, 70.25, 66],
        "site": ["north", "south", None, "north", None],
        "score": [1, 2, 3, 4, 5],
    }
    assert "'score' is read as numbers" in read.notes


@pytest.mark.parametrize("version", [114, 117, 119])
def test_stata_labels_and_short_floats(read, tmp_path, version):
    frame = pd.DataFrame({"sex": pd.Categorical(["male", None, "female"])})
    frame["bill"] = pd.Series([39.1, 40.7, None], dtype="float32")
    frame.to_stata(tmp_path / "b.dta", write_index=False, version=version)
    assert read(None, "b.dta").rows() == [("male", 39.1), (None, 40.7), ("female", None)]


def test_statas_lettered_gaps(read, tmp_path):
    frame = pd.DataFrame({"sex": [1, "a", 2]})
    labels = {"sex": {1: "male", 2: "female", "a": "escaped"}}
    gaps = {"sex": ["a"]}
    pyreadstat.write_dta(
        frame, tmp_path / "b.dta", variable_value_labels=labels, missing_user_values=gaps
    )
    assert read(None, "b.dta")["sex"].to_list() == ["male", None, "female"]


@pytest.mark.parametrize(("ending", "program"), [("sav", "SPSS"), ("dta", "Stata")])
def test_a_file_cut_short_is_named(read, tmp_path, ending, program):
    getattr(pyreadstat, f"write_{ending}")(pl.DataFrame({"x": [1.5] * 99}), tmp_path / "whole")
    with pytest.raises(DataError, match=f"cannot be read as a file of {program}"):
        read((tmp_path / "whole").read_bytes()[:150])


def test_a_folder_of_them_is_read_without_pandas(tmp_path):
    frame = pl.DataFrame({"kind": ["a"], "wing": [1.5]})
    pyreadstat.write_sav(frame, tmp_path / "1.sav")
    pyreadstat.write_dta(frame, tmp_path / "2.dta")
    write_xls(tmp_path / "3.xls", [(0, 0, "kind"), (0, 1, "wing"), (1, 0, "b"), (1, 1, 2)], [])
    code = (
        "import sys; sys.modules.update(pandas=None, pyarrow=None); import culmen;"
        "print(culmen.read(sys.argv[1]).rows())"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.stdout.strip() == "[('a', 1.5), ('a', 1.5), ('b', 2.0)]", done.stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize(
    ("start", "advice"),
    [
        (b"X\n\0\0\0\3\0\4\3\1", r'\(rds\).*write.csv\(readRDS\(".*birds.csv"\)'),
        (b"RDX3\nX\n\0\0\0\3", r"\(RData\).*write.csv.*load\("),
        (b"% Birds, 2024\n\n@RELATION birds\n@attribute wing numeric\n", r"\(ARFF\).*CSV"),
    ],
)
def test_formats_that_are_not_read_are_named(read, pack, start, advice):
    with pytest.raises(DataError, match=advice):
        read(pack(start))


def test_pandas_index_in_parquet(read, tmp_path):
    frame = pd.DataFrame({"ring": [*"abcd"], "wing": [1.5, 2.5, 3.5, 4.5]})
    (tmp_path / "parts").mkdir()
    frame.iloc[[2, 0, 1]].to_parquet(tmp_path / "parts/1.parquet")
    frame.to_parquet(tmp_path / "parts/2.parquet")
    with Files([tmp_path / "parts"], Options()) as source:
        assert source.row_labels == {"__index_level_0__"} < set(source.names)
    assert read(None, "parts").shape == (7, 2)
    frame.set_index("ring").to_parquet(tmp_path / "named.parquet")
    assert read(None, "named.parquet").columns == ["wing"] and "'ring'" in read.notes
    assert read(None, "named.parquet", categorical="ring").columns == ["wing", "ring"]


def test_rs_row_names_are_row_labels(tmp_path):
    (tmp_path / "r.csv").write_text("kind,wing\n1,a,1.5\n2,b,2.5\n")
    with Files([tmp_path / "r.csv"], Options()) as source:
        assert source.row_labels == {source.names[0]} and source.names[1:] == ("kind", "wing")


def test_a_pattern_that_no_shell_expanded(read, tmp_path):
    (tmp_path / "[a]").mkdir()
    for name in ("p10.csv", "p9.csv", "~$p9.csv", "p8.txt"):
        (tmp_path / "[a]" / name).write_text(f"file,wing\n{name},1.5\n")
    assert read(None, "[a]/*.csv")["file"].to_list() == ["p9.csv", "p10.csv"]
    with pytest.raises(DataError, match=r"No file matches .*\*.tsv"):
        read(None, "*.tsv")
