"""Workbooks, Parquet, several files, and the writers."""

import csv
import datetime
import errno

import openpyxl
import polars as pl
import pytest

import culmen
from culmen import DataError, limits
from culmen.files import writers

TABLE = [
    ["ring", "sex", "bill"],
    ["007", "M", 46.1],
    ["008", "F", 1.23456789012e-7],
    ["009", "M", 5],
]


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "birds.xlsx")
        return tmp_path / "birds.xlsx"

    return save


def test_a_sheet_keeps_its_codes_and_digits(workbook):
    assert culmen.read(workbook(birds=TABLE)).rows() == [tuple(row) for row in TABLE[1:]]


def test_late_text_in_a_sheet_is_named_by_its_row(workbook):
    rows = [[], [], [None, "sex", "bill"], *[[None, "M", 40.5]] * 1200, [None, "F", "18,3x"]]
    with pytest.raises(DataError, match=r"row 1204, column 'bill': '18,3x'"):
        culmen.read(workbook(birds=rows))


def test_dates_in_a_sheet(workbook):
    path = workbook(birds=[["day", "mass"], [datetime.date(2008, 12, 2), 1]])
    assert culmen.read(path).row(0) == ("2008-12-02", 1)


def test_choosing_a_sheet(workbook, read):
    workbook(about=[["Notes on the survey"]], birds=TABLE)
    assert read(None, "birds.xlsx").height == 3
    assert "'birds'" in read.notes
    path = workbook(first=TABLE, second=TABLE[:3])
    with pytest.raises(DataError, match=r"several sheets that fit: 'first' and 'second'.*--sheet"):
        culmen.read(path)
    assert culmen.read(path, sheet="Second").height == culmen.read(path, sheet=2).height == 2


def test_workbook_limits(workbook, monkeypatch):
    path = workbook(birds=TABLE)
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(DataError, match="Too many cells"):
        culmen.read(path)
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1000)
    with pytest.raises(DataError, match="unpacked"):
        culmen.read(path)


def test_parquet_keeps_its_types_in_slices(tmp_path, blocks):
    birds = culmen.penguins().with_columns(pl.col("year").cast(pl.Int16))
    birds.write_parquet(tmp_path / "a[1].parquet", row_group_size=50)
    blocks(5000)
    assert culmen.read(tmp_path / "a[1].parquet").equals(birds)


def test_a_folder_of_parts(tmp_path):
    for part, text in [(10, "B,A\n5,z\n"), (2, "a;b\ny;2,5\n"), (1, "a,b\nx,1.5\n")]:
        (tmp_path / "year=2008").mkdir(exist_ok=True)
        (tmp_path / "year=2008" / f"part-{part}.csv").write_text(text)
    (tmp_path / "_SUCCESS").touch()
    assert culmen.read(tmp_path).rows() == [("x", 1.5, 2008), ("y", 2.5, 2008), ("z", 5, 2008)]


def test_files_must_share_their_columns(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\nx,1\n")
    (tmp_path / "b.csv").write_text("a,c\nx,1\n")
    with pytest.raises(DataError, match="only one has 'b' and 'c'"):
        culmen.read([tmp_path / "a.csv", tmp_path / "b.csv"])


RISKY = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =A1", "<r><t>x</t></r>"]
HARMLESS = ["-3.5", "-1e-3", "+4", "-", "-1,5", "007", "50.0", "a=b"]


def test_csv_never_holds_a_formula(tmp_path):
    writers.write([pl.DataFrame({"=name": RISKY + HARMLESS})], tmp_path / "out.csv")
    cells = [row[0] for row in csv.reader((tmp_path / "out.csv").read_text().splitlines())]
    assert cells == ["'=name", *(f"'{text}" for text in RISKY[:-1]), RISKY[-1], *HARMLESS]


def test_a_workbook_never_holds_a_formula(tmp_path):
    writers.write([pl.DataFrame({"=name": [*RISKY, "007", "-3.5"]})], tmp_path / "out.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active]
    assert [cell.value for cell in cells] == ["=name", *RISKY, "007", -3.5]
    assert "f" not in {cell.data_type for cell in cells}


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "parquet", "xlsx"])
def test_chunks_are_written_as_one_table_or_not_at_all(tmp_path, ending):
    birds, path = culmen.penguins(), tmp_path / f"out.{ending}"
    writers.write(birds.iter_slices(100), path)
    assert culmen.read(path).equals(birds)

    def failing():
        yield birds
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        writers.write(failing(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert culmen.read(path).equals(birds)
