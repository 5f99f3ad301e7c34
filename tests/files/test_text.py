"""Delimited text as people save it."""

import csv
import gzip
import io
import random

import polars as pl
import pytest

import culmen
from culmen import DataError, limits
from culmen.data import FOLDER
from culmen.files.chunk import Options
from culmen.files.source import Files

CLEAN = "sex,bill,mass\nMALE,46.1,4500\nFEMALE,40.5,3750\nMALE,50.25,5700\nFEMALE,39.9,3200\n"
ROWS = [("MALE", 46.1, 4500), ("FEMALE", 40.5, 3750), ("MALE", 50.25, 5700), ("FEMALE", 39.9, 3200)]
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def thousands(text, mark, quote=""):
    for _, _, mass in ROWS:
        text = text.replace(str(mass), f"{quote}{mass // 1000}{mark}{mass % 1000:03}{quote}")
    return text


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned spaces": CLEAN.replace(",", "   "),
    "BOM": "\ufeff" + CLEAN,
    "CR": CLEAN.replace("\n", "\r"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.rstrip(),
    "sep line": "sep=;\r\n" + EUROPEAN,
    "title": "Colony survey, second visit\n\n" + CLEAN,
    "padded title": "Colony survey;;\n;;\n" + EUROPEAN,
    "details": "Exported,2024\nRows,4\n" + CLEAN,
    "group names": "bird,size,size\n" + CLEAN,
    "units": f"{HEADER}\n,mm,g\n{BODY}",
    "empty rows": CLEAN.replace("3750\n", "3750\n\n,,\n  \n") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": "".join(
        '"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()
    ),
    "quoted thousands": thousands(CLEAN, ",", '"'),
    "thousands points": thousands(EUROPEAN, "."),
    "thousands spaces": thousands(EUROPEAN, "\u00a0"),
    "row names": HEADER + "".join(f'\n"{i}",{row}' for i, row in enumerate(BODY.split(), 1)),
    "totals": CLEAN + "Total,176.75,17150\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [7, 1 << 20])
def test_reads_as_the_clean_file(read, blocks, form, size):
    blocks(size, small=1 << 20)
    frame = read(FORMS[form])
    assert frame.schema == {"sex": pl.String, "bill": pl.Float64, "mass": pl.Int64}
    assert frame.rows() == ROWS


def test_the_penguins_read_as_polars_reads_them():
    assert culmen.read(FOLDER / "penguins.csv").equals(culmen.penguins())
    assert culmen.penguins().shape == (344, 8)


@pytest.mark.parametrize("gap", ["NA", "N/A", "NaN", "null", ".", "?", "#N/A", "", " ", "-"])
def test_gaps(read, gap):
    assert read(CLEAN.replace("40.5", gap))["bill"].to_list() == [46.1, None, 50.25, 39.9]
    assert read(CLEAN.replace("MALE,46", f"{gap},46"))["sex"][0] == ("-" if gap == "-" else None)


def test_gaps_of_the_users_own(read):
    text = CLEAN.replace("40.5", "-999.0").replace("5700", "lost")
    assert read(text, missing=[-999, "lost"]).null_count().row(0) == (0, 1, 1)


def test_a_late_fraction(read):
    assert read("mass\n" + "3750\n" * 50_000 + "3750.5\n")["mass"][-1] == 3750.5
    assert read("a;mass\n" + "x;3750\n" * 50_000 + "x;3750,5\n")["mass"][-1] == 3750.5


def test_a_bad_cell_is_named_with_its_line(read):
    text = 'Survey\nnote;depth\n"two\nlines";18,1\n\nx;17,2\ny;18,3x\nz;16,0\n'
    with pytest.raises(DataError, match=r"birds.csv, line 7, column 'depth': '18,3x'.*--missing"):
        read(text)
    assert read(text, categorical="depth")["depth"][2] == "18,3x"


def test_a_bad_cell_in_the_first_row_is_not_taken_for_a_unit(read):
    with pytest.raises(DataError, match="line 2, column 'bill': 'lost'"):
        read("sex,bill\nM,lost\nF,40.5\nM,41.5\nF,39.5\n")


def test_numbers_that_can_be_read_two_ways(read):
    text = "sex;mass\nM;4.500\nF;3.750\n"
    with pytest.raises(DataError, match=r"line 2.*'4.500' may mean 4500 or 4.500.*--decimal"):
        read(text)
    assert read(text, decimal="comma")["mass"].to_list() == [4500, 3750]
    assert read(text, decimal="point")["mass"].to_list() == [4.5, 3.75]
    assert read(text.replace(";", ","))["mass"].to_list() == [4.5, 3.75]
    assert not read.notes
    assert read('sex,mass\nM,"4,500"\nF,"3,750"\n')["mass"].to_list() == [4500, 3750]
    assert "thousands" in read.notes


def test_two_decimal_marks_in_one_column(read):
    with pytest.raises(DataError, match=r"line 3.*'40.5' does not use the column's decimal mark"):
        read(EUROPEAN.replace("40,5", "40.5"))
    assert read(EUROPEAN.replace("40,5", "40.5"), decimal="point").equals(read(EUROPEAN))
    with pytest.raises(DataError, match="decimal mark"):  # Beside 4,5 this may be no thousand.
        read("a;b\nx;1.5\nx;2.5\nx;3.5\ny;4,5\ny;1,234\n", decimal="comma")


def test_a_unit_beside_every_number(read):
    frame = read("sex,bill\n" + "".join(f"M,{40 + i}.5 mm\n" for i in range(9)))
    assert frame["bill"].to_list() == [40.5 + i for i in range(9)]
    assert "'mm'" in read.notes


def test_codes_keep_their_zeros(read):
    assert read("ring,mass\n007,1\n12,2\n")["ring"].to_list() == ["007", "12"]


def test_a_bare_quote_is_text(read):
    assert read('a,b\n5" net,1\n7" net,2\nx,3\n')["a"].to_list() == ['5" net', '7" net', "x"]


def test_text_that_begins_like_an_archive(read):
    assert read("a,b\nx^2,1\ny,2\n")["a"].to_list() == ["x^2", "y"]


def test_short_lines_are_noted(read):
    assert read(CLEAN.replace(",3750", ""))["mass"].to_list() == [4500, None, 5700, 3200]
    assert "fewer cells" in read.notes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("40.5", "40,5"), "line 3: there are 4 cells for 3 columns"),
        (CLEAN.replace("FEMALE,40", '"FEMALE,40'), "line 3: a quote opens and never closes"),
        ("", "is empty"),
        pytest.param(
            "".join(f"c{j}," for j in range(999)) + "\n" + "1\n" * 9999, "far fewer", id="padding"
        ),
        (CLEAN.replace("FEMALE", "FÉMALE").encode("cp1252"), "line 3.*--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "incomplete gzip"),
        (b"\xd0\xcf\x11\xe0 and so on", "Save it as xlsx"),
    ],
)
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(DataError, match=cause):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding(read, encoding):
    text = CLEAN.replace("FEMALE", "FÉMALE")
    assert read(text.encode(encoding), encoding=encoding)["sex"][1] == "FÉMALE"


def test_limits(read, monkeypatch, blocks):
    blocks(100)
    monkeypatch.setattr(limits, "LINE_BYTES", 1000)
    with pytest.raises(DataError, match="line 6: the line is longer than the limit"):
        read(CLEAN + "x" * 2000 + ",1,2\n")
    monkeypatch.setattr(limits, "FILE_COLUMNS", 2)
    with pytest.raises(DataError, match="Too many columns"):
        read(CLEAN)


@pytest.mark.parametrize("seed", range(6))
def test_cells_and_lines_agree_with_pythons_csv_for_any_block_size(tmp_path, blocks, seed):
    rng = random.Random(seed)
    out = io.StringIO()
    writer = csv.writer(out, lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writerow(["number", "first", "second"])
    rows, lines = [], []
    for i in range(60):
        texts = ["".join(rng.choices('ab ,"\né', k=rng.randint(1, 6))) for _ in range(2)]
        lines.append(out.getvalue().count("\n") + 1)
        rows.append((str(i), *texts))
        writer.writerow(rows[-1])
    (tmp_path / "t.csv").write_bytes(out.getvalue().encode())
    blocks(rng.choice([5, 31, 200]))
    with Files([tmp_path / "t.csv"], Options()) as source:
        chunks = list(source.chunks())
    assert [row for chunk in chunks for row in chunk.frame.rows()] == rows
    assert [line for chunk in chunks for line in chunk.places.lines] == lines
