"""Names that repeat, stray into the units, or come again under the records."""

import pytest

from culmen import DataError
from culmen.files.chunk import Options
from culmen.files.source import Files

NAMES = "id,kind,wing,mass\n"
BODY = "".join(f"X{i},{'ab'[i % 2]}x,{60.5 + i},{18 + i}\n" for i in range(12))


def test_repeated_names_get_numbers(read, tmp_path):
    frame = read("moult,moult (2),moult\n1,2,3\n4,5,6\n", categorical="moult")
    assert frame.row(0, named=True) == {"moult": "1", "moult (2)": 2, "moult (3)": "3"}
    assert "'moult' is repeated" in read.notes
    with Files([tmp_path / "birds.csv"], Options()) as source:
        assert source.repeats == {"moult": ("moult", "moult (3)")}


@pytest.mark.parametrize("wanted", [[], ["kind"], ["wing", "mass"]])
@pytest.mark.parametrize(
    "head",
    [
        ",,wing,mass\nid,kind,mm,g\n",
        ",,ruler,ruler\n,,wing,mass\nid,kind,mm,mm\n",
        "id,,wing,mass\n,kind,(mm),[g]\n",
        ",,mm,g\nid,kind,wing,mass\n",
    ],
)
def test_names_and_units_share_two_rows(tmp_path, head, wanted):
    (tmp_path / "b.csv").write_text(head + BODY)
    with Files([tmp_path / "b.csv"], Options(), wanted) as source:
        assert source.names == ("id", "kind", "wing", "mass")
        assert next(source.chunks()).frame.height == 12


@pytest.mark.parametrize(
    ("first", "seam"),
    [
        (NAMES, NAMES),
        (NAMES, "\n\ufeffID, Kind,Wing,Mass\n"),
        (NAMES, "Total,,792,282\n\n" + NAMES),
        (NAMES + ",,mm,g\n", NAMES + ",,mm,g\n"),
        ("Survey of 2023,,,\n\n" + NAMES, "\nSurvey of 2024,,,\n\n" + NAMES),
        (",,wing,mass\nid,kind,mm,g\n",) * 2,
    ],
)
def test_tables_pasted_together(read, first, seam):
    assert read(first + BODY + seam + BODY).equals(read(NAMES + BODY + BODY, "clean.csv"))


@pytest.mark.parametrize("size", [16, 50, 300])
def test_a_header_comes_again_in_any_block(tmp_path, blocks, size):
    blocks(size)
    (tmp_path / "b.csv").write_text((NAMES + ",,mm,g\n" + BODY) * 3)
    with Files([tmp_path / "b.csv"], Options()) as source:
        masses = [mass for chunk in source.chunks(["mass"]) for mass in chunk.numbers("mass")]
    assert masses == [*range(18, 30)] * 3


def test_a_header_in_another_order_is_refused(read):
    with pytest.raises(DataError, match="line 14: the column names come again, in another order"):
        read(NAMES + BODY + "id,kind,mass,wing\n" + BODY)


def test_tables_of_words(read):
    assert read("cap,odour\nflat,none\nbell,foul\n" * 2).height == 4
    assert read("a,b\na,a\nb,a\na,b\nb,b\n").height == 4
