"""Manifests as hospitals save them: their formats, titles, words, ages and paths."""

import csv
import io
import logging
from datetime import date, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pyarrow import parquet

from lungate.tables.dates import Dates
from lungate.tables.options import TableOptions
from lungate.tables.problems import DataError
from lungate_training.data.account import Account
from lungate_training.data.classes import Classes
from lungate_training.data.rows import read_rows

COVID = Classes(("normal", "pneumonia", "covid"), "covid")
HOSPITAL = [
    ["File Name", "MRN", "Result", "Patient Age", "Facility", "View Position", "Comment"],
    ["Müller.png", 7, "Positive", ">89", "Saint-Éloi", "AP Portable", "seen twice"],
    ["b.png", 8, "Negative", "6 months", "Saint-Éloi", "PA erect", ""],
    ["c.png", 9, "Pending", "50", "Saint-Éloi", "PA", ""],
]


@pytest.fixture
def read(tmp_path):
    for name in ("Müller.png", "a.png", "b.png", "c.png"):
        (tmp_path / name).touch()

    def read(content, account=None, **options):
        (tmp_path / "films").write_bytes(content.encode() if isinstance(content, str) else content)
        rows, problems = read_rows(tmp_path / "films", reading=TableOptions(**options), classes=COVID, account=account)
        if problems:
            raise DataError("films", problems)
        return rows

    return read


def as_text(encoding, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(HOSPITAL)
    return text.getvalue().encode(encoding)


def as_workbook(*sheets):
    book = Workbook()
    book.active.append(["Notes on this export"])
    for name in sheets:
        sheet = book.create_sheet(name)
        for row in [["PCR results"], [], *HOSPITAL]:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def as_parquet():
    parquet.write_table(pa.table({title: cells for title, *cells in zip(*HOSPITAL, strict=True)}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [as_text("utf-8", ","), as_text("cp1252", ";"), as_text("utf-16", "\t"), as_workbook("March"), as_parquet()],
    ids=["utf-8", "cp1252", "utf-16", "xlsx", "parquet"],
)
def test_a_hospitals_spreadsheet_needs_no_option(read, content):
    old, baby = read(content)
    assert (old.path.name, old.patient, old.label, old.view, old.source) == (
        "Müller.png",
        "7",
        "covid",
        "AP",
        "saint_éloi",
    )
    assert old.age >= 89
    assert (baby.label, baby.view, baby.child, baby.age) == ("negative", "PA", True, pytest.approx(0.5, abs=0.01))


def test_it_says_how_the_file_was_understood(read, caplog):
    rows = read(as_text("utf-8", ","), account := Account())
    with caplog.at_level(logging.INFO, "lungate_training"):
        account.tell("films.csv", rows)
    for said in ("MRN (as patient)", "ignored: Comment.", "covid 1, negative 1", "1 row with no result (line 4)"):
        assert said in caplog.text


def test_a_cell_that_is_merged_down_speaks_for_each_row(read):
    book = Workbook()
    for row in [["MRN", "Age", "File", "Label"], [7, 9, "a.png", "covid"], [None, None, "b.png", "normal"]]:
        book.active.append(row)
    for cells in ("A2:A3", "B2:B3"):
        book.active.merge_cells(cells)
    book.save(file := io.BytesIO())
    assert [(row.patient, row.child) for row in read(file.getvalue())] == [("7", True), ("7", True)]


def test_two_sheets_that_hold_a_table_need_a_choice(read):
    with pytest.raises(DataError, match=r"several sheets .*March, April.*--sheet"):
        read(as_workbook("March", "April"))
    assert len(read(as_workbook("March", "April"), sheet="april")) == 2


@pytest.mark.parametrize(
    "words", [("1", "0"), ("1.0", "0.0"), ("Detected", "Not Detected"), ("POS", "neg"), ("Y", "N")]
)
def test_the_usual_words_for_a_result(read, words):
    assert [row.label for row in read("path,PCR\na.png,{}\nb.png,{}\n".format(*words))] == ["covid", "negative"]


def test_options_map_the_rest(read, tmp_path):
    text = "Bild,Befund,Nr\nD:\\Röntgen\\a.png,reaktiv,1\nD:\\Röntgen\\b.png,o.B.,2\nD:\\Röntgen\\c.png,folgt,3\n"
    rows = read(
        text,
        columns=(("path", "Bild"), ("label", "Befund"), ("patient", "Nr")),
        labels=(("reaktiv", "positive"), ("o.B.", "normal"), ("folgt", "")),
        roots=(("D:\\Röntgen", str(tmp_path)),),
    )
    assert [(row.path.name, row.label, row.patient) for row in rows] == [
        ("a.png", "covid", "1"),
        ("b.png", "normal", "2"),
    ]


def test_a_column_option_that_does_nothing_is_refused(read):
    with pytest.raises(DataError, match="'Alter', which is none of path, label"):
        read("path,label\na.png,covid\n", columns=(("age", "Alter"),))


def test_a_windows_share_is_found_beside_the_manifest_or_named_in_the_error(read, tmp_path):
    assert read("path,label\n\\\\pacs\\export\\2025\\a.png,covid\n")[0].path == tmp_path / "a.png"
    with pytest.raises(DataError, match="--root '//pacs/export="):
        read("path,label\n\\\\pacs\\export\\2025\\x.png,covid\n")


def test_a_birth_date_makes_a_child(read):
    child, adult = read(
        "path,label,DOB,Study Date\na.png,covid,25/03/2015,01/04/2021\nb.png,covid,02/03/1960,01/04/2021\n"
    )
    assert (child.child, int(child.age), adult.child, int(adult.age)) == (True, 6, False, 61)


def test_a_date_that_may_have_day_or_month_first_is_not_guessed(read):
    text = "path,label,DOB,Study Date\na.png,covid,01/02/2003,02/01/2021\n"
    with pytest.raises(DataError, match=r"line 2: .*--date-format"):
        read(text)
    assert [read(text, date_format=form)[0].child for form in ("%d/%m/%Y", "%m/%d/%Y")] == [True, False]


@given(
    st.lists(st.dates(date(1930, 1, 1), date(2025, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(
        ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y", "%m/%d/%Y %H:%M"]
    ),
)
def test_a_date_is_read_rightly_or_refused(days, form):
    cells = [day.strftime(form) for day in days]
    dates = Dates(cells, None)
    for day, cell in zip(days, cells, strict=True):
        try:
            assert dates.read(cell) == day
        except ValueError:
            assert "/" in form and all(each.day <= 12 for each in days)
    assert Dates([], None).read("45000") == date(1899, 12, 30) + timedelta(45000)
