"""What stands around and among the records of a field sheet."""

import pytest
import xlsxwriter

from culmen import DataError

NAMES = ["Ring", "Sex", "Bill", "Wing"]
BIRDS = [[f"EX{i * 7}", "FM"[i % 2], 40.5 + i, 300 + i * i] for i in range(8)]
RECORDS = [tuple(row) for row in BIRDS]


@pytest.fixture(params=["csv", "xlsx"])
def sheet(request, read, tmp_path):
    """Read rows as each kind of file. A cell that begins with # is a formula's result."""

    def run(rows, **options):
        if request.param == "csv":
            return read("\n".join(",".join(map(str, row)) for row in rows), **options)
        with xlsxwriter.Workbook(tmp_path / "birds.xlsx") as book:
            page = book.add_worksheet()
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    if str(cell).startswith("#"):
                        page.write_formula(i, j, "=1/0", None, cell)
                    else:
                        page.write(i, j, cell)
        return read(None, "birds.xlsx", **options)

    return run


@pytest.mark.parametrize(
    "footer",
    [
        [["Mean", "", 44, 317.5]],
        [["n", "", 8, 8], ["Average:", "", 44, 317.5], ["St. dev.", "", 2.4, "#DIV/0!"]],
        [["", "Mean", 44, 317.5], ["", "SD", 2.4, 18]],
        [[], ["Mean", "F", 43.5, 314], ["Mean", "M", 44.5, 321]],
        [[], ["All birds were released"], ["* measured twice"]],
        [["Total", "", 352, 2540], [], ["Note: wings flattened"]],
    ],
)
def test_summaries_and_notes_are_no_records(sheet, read, footer):
    assert sheet([NAMES, *BIRDS, *footer]).rows() == RECORDS
    assert "under the table are left out" in read.notes and "fewer cells" not in read.notes


@pytest.mark.parametrize(
    "last", [[["Max", "M", 44, 317]], [[], ["N", "F", 44, 317]], [[], ["EX 99", "", "", ""]]]
)
def test_a_record_that_resembles_a_footer_stays(sheet, last):
    assert sheet([NAMES, *BIRDS, *last]).height == len(BIRDS) + 1


@pytest.mark.parametrize("count", [0, 2, 8])
def test_average_may_be_a_category(sheet, count):
    rows = [[["good", "poor"][i % 2], 1.5 + i] for i in range(count)]
    assert sheet([["Condition", "Fat"], *rows, ["average", 2.5]]).height == count + 1


@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        (["Ring", "Sex", "Lengths", ""], ["", "", "Bill", "Wing"], NAMES),
        (["Ring", "Sex", "Lengths", "", "Site"], ["", "", "Bill", "Wing", ""], [*NAMES, "Site"]),
        (["Ring", "Sex", "Lengths", ""], NAMES, NAMES),
        (["Bird", "", "Lengths", ""], NAMES, NAMES),
        (["Survey of 2024", "", "", ""], NAMES, NAMES),
    ],
)
def test_merged_header_cells(sheet, upper, lower, names):
    frame = sheet([upper, lower, *([*row, "Foula"][: len(upper)] for row in BIRDS)])
    assert frame.columns == names and frame[NAMES].rows() == RECORDS


def test_repeated_lower_names_take_the_upper_ones(sheet):
    head = [["Ring", "Bill", "", "Wing", ""], ["", "length", "depth", "length", "span"]]
    frame = sheet([*head, *([row[0], *row[2:], *row[2:]] for row in BIRDS)])
    assert frame.columns == ["Ring", "Bill length", "Bill depth", "Wing length", "Wing span"]


@pytest.mark.parametrize("failed", [1, 7])
def test_a_failed_formula_is_no_silent_gap_or_category(sheet, failed):
    rows = [NAMES, BIRDS[0], *([*row[:3], "#DIV/0!"] for row in BIRDS[1 : failed + 1])]
    rows += BIRDS[failed + 1 :]
    with pytest.raises(DataError, match=r" 3, column 'Wing': '#DIV/0!' is a formula.*--missing"):
        sheet(rows)
    assert sheet(rows, missing="#DIV/0!")["Wing"].null_count() == failed


def test_a_failed_lookup(sheet):
    assert sheet([NAMES, *BIRDS, ["EX1", "#N/A", "#N/A", 3]]).row(-1) == ("EX1", None, None, 3)
    with pytest.raises(DataError, match="'Sex' holds '#REF!'"):
        sheet([NAMES, *BIRDS, ["EX1", "#REF!", 40, 3]])


@pytest.mark.parametrize("sheet", ["xlsx"], indirect=True)
def test_a_formula_filled_past_the_last_record(sheet):
    assert sheet([NAMES, *BIRDS, *[["", "#N/A", "", "#DIV/0!"]] * 50]).rows() == RECORDS
