"""Finding the films in an archive, and storing their rows."""

import csv
import io
import struct
import zipfile
from contextlib import closing
from datetime import date

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.fileset import FileSet

from lungate.archives import formats, stores, zips
from lungate.archives.cluster import Cluster
from lungate.archives.entries import Entry
from lungate.archives.headers import header_cells
from lungate.archives.journal import Journal
from lungate.archives.listing import Listing
from lungate.archives.reading import Reader
from lungate.errors import LungateError
from lungate.results.reasons import Refusal
from lungate.tables.options import AS_IT_COMES, TableOptions
from tests.kit import forms
from tests.kit.archives import film, write, zipped


def contents(source, reading=AS_IT_COMES):
    """Each film's bytes, or else the code of the reason why it has none."""
    found = {}
    with closing(Reader()) as reader:
        for entry in Listing(None, reading).entries(str(source)):
            assert entry.file not in found
            assert Entry.from_json(entry.to_json()) == entry
            try:
                found[entry.file] = reader.read(entry)
            except Refusal as refusal:
                found[entry.file] = refusal.reason.value
    return found


def below(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def test_zips_are_searched_like_folders(tmp_path):
    inner = zipped({"c": b"3"}, zipfile.ZIP_STORED)
    outer = {"may\\b": b"2", "inner.ZIP": inner, "__MACOSX/._b": b"", "viewer.exe": b"", "../up": b"4"}
    write(tmp_path, {"a": b"1", "report.pdf": b"", "x.zip": zipped(outer), "cut.zip": zipped(outer)[:-30]})
    in_zip = {"x.zip/may/b": b"2", "x.zip/inner.ZIP/c": b"3", "x.zip/../up": b"4"}
    assert contents(tmp_path) == below(tmp_path, {"a": b"1", "cut.zip": "corrupt"} | in_zip)
    assert contents(tmp_path / "x.zip/may") == below(tmp_path, {"x.zip/may/b": b"2"})


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_two_films_of_one_name_in_a_zip_are_both_kept(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("IM1", b"1")
        archive.writestr("IM1", b"2")
    assert list(contents(tmp_path / "x.zip").values()) == [b"1", b"2"]


def with_size(archive, size):
    """The zip's directory claims this size for its last file."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_zip_that_expands_too_far_is_refused_before_any_film_is_inflated(tmp_path, monkeypatch, depth):
    archive = with_size(zipped({"good": b"1", "huge": bytes(1000)}), 4_000_000_000)
    for _ in range(depth):
        archive = zipped({"inner.zip": archive})
    monkeypatch.delattr(zips, "read_member")
    assert contents(write(tmp_path, {"x.zip": archive})) == below(tmp_path, {"x.zip": "too_large"})


def test_a_zip_that_understates_a_size_gives_no_more_than_it_stated(tmp_path):
    write(tmp_path, {"x.zip": with_size(zipped({"a": bytes(10**7)}), 100)})
    assert contents(tmp_path) == below(tmp_path, {"x.zip/a": "corrupt"})


def test_zips_nest_only_so_deep(tmp_path):
    archive = zipped({"a": b"1"})
    for _ in range(zips.MAX_DEPTH):
        archive = zipped({"x.zip": archive})
    assert list(contents(write(tmp_path, {"x.zip": archive})).values()) == ["too_large"]


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_zip_gives_whole_films_or_reasons(tmp_path_factory, changes):
    archive = bytearray(zipped({"a": b"first" * 9, "inner.zip": zipped({"b": b"second" * 9})}))
    for at, byte in changes:
        archive[at % len(archive)] = byte
    found = contents(write(tmp_path_factory.mktemp("zip"), {"x.zip": archive}))
    assert all(isinstance(each, str) or each[:5] in (b"first", b"secon", b"PK\x03\x04\x14") for each in found.values())


def test_a_dicomdir_gives_its_images_whatever_their_case(tmp_path):
    disc = FileSet()
    for number in range(3):
        tags = {"StudyTime": "12", "StudyID": "1", "SeriesNumber": 1, "InstanceNumber": 1}
        disc.add(pydicom.dcmread(io.BytesIO(film(number, **tags))))
    disc.write(tmp_path)
    first, second, third = sorted(tmp_path.rglob("IM*"))
    second = second.rename(second.with_name(second.name.lower()))
    third.unlink()
    write(tmp_path, {"preview.jpg": b"not listed"})
    assert contents(tmp_path / "DICOMDIR") == {
        str(first): first.read_bytes(),
        str(second): second.read_bytes(),
        str(third): "unreadable_file",
    }


def test_a_manifest_names_files_and_films_in_zips(tmp_path, caplog):
    listed = "MRN;File;Patient Age\n1;films\\a;7\n2;x.zip/may/b;064Y\n3;x.zip/c;\n4;gone;30\n5;cut.zip/d;30\n"
    files = {"films/a": b"1", "films/unlisted": b"", "x.zip": zipped({"may/b": b"2"}), "cut.zip": b"PK\x03\x04"}
    write(tmp_path, files | {"list.csv": listed.encode("utf-16")})
    caplog.set_level("INFO", "lungate")
    assert [entry.age for entry in Listing(50).entries(str(tmp_path / "list.csv"))] == [7, 64, 50, 30, 30]
    assert "Columns ignored: MRN." in caplog.text
    missing = {"x.zip/c": "unreadable_file", "gone": "unreadable_file", "cut.zip/d": "corrupt"}
    assert contents(tmp_path / "list.csv") == below(tmp_path, {"films/a": b"1", "x.zip/may/b": b"2"} | missing)


def test_a_manifest_whose_films_are_elsewhere_asks_where(tmp_path):
    write(tmp_path, {"list.csv": b"Bild\n\\\\pacs\\export\\a\n", "mounted/here/a": b"1"})
    columns = (("path", "Bild"),)
    with pytest.raises(LungateError, match="--root"):
        contents(tmp_path / "list.csv", TableOptions(columns))
    reading = TableOptions(columns, roots=(("\\\\pacs\\export", str(tmp_path / "mounted/here")),))
    assert contents(tmp_path / "list.csv", reading) == below(tmp_path, {"mounted/here/a": b"1"})


def test_a_url_is_read_like_a_path(tmp_path):
    write(tmp_path, {"a": b"1", "x.zip": zipped({"b": b"2"}), "list.csv": b"path\ngone\nx.zip/b\n"})
    url = f"file://{tmp_path}"
    assert contents(url) == below(url, {"a": b"1", "x.zip/b": b"2"})
    assert contents(f"{url}/x.zip/b") == below(url, {"x.zip/b": b"2"})
    assert contents(f"{url}/list.csv") == below(url, {"gone": "unreadable_file", "x.zip/b": b"2"})


def test_a_name_holds_no_password_or_signature():
    assert stores.public_name("sftp://me:p@ss@host/a@b") == "sftp://host/a@b"
    assert stores.public_name("https://host/a.zip?signature=1") == "https://host/a.zip"


@pytest.mark.parametrize("ages", [(None, 7), (7, None), (7, 7)])
def test_a_film_that_is_listed_twice_keeps_its_age(tmp_path, ages):
    with closing(Journal(tmp_path / "journal.db")) as journal:
        assert journal.list_entries(Entry("a", "a", age=age) for age in ages) == 1
        assert [entry.age for entry in journal.pending()] == [7]
        with pytest.raises(LungateError, match="two ages"):
            journal.list_entries([Entry("a", "a", age=70)])


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_a_header_names_the_patient_only_on_request(syntax):
    tags = {"StudyDate": "20240331", "Manufacturer": "Acme", "ManufacturerModelName": "X 1", "AccessionNumber": "A7"}
    file = forms.dicom(forms.sample((128, 128)), syntax, **tags)
    cells = header_cells(file, identifiers=False)
    assert (cells["study_date"], cells["scanner"]) == ("2024-03-31", "Acme X 1")
    assert header_cells(file, identifiers=True) == cells | {"patient_id": "P1", "accession_number": "A7"}


COLUMNS = {"file": str, "score": float, "day": date}
TEXTS = st.text("=+-@'\";,\t\r\n aé1", min_size=1, max_size=6)


def stored(suffix, rows):
    formats.write(file := io.BytesIO(), suffix, COLUMNS, rows)
    return file.getvalue()


@given(st.sampled_from([".csv", ".parquet"]), TEXTS | st.sampled_from(["NA", "null", "007"]), st.floats(-1, 1))
def test_rows_are_read_back_as_they_were(suffix, text, score):
    rows = [{"file": text, "score": score, "day": "2024-03-31"}, {"file": "b"}]
    columns, back = formats.read(io.BytesIO(stored(suffix, rows)), suffix, COLUMNS)
    assert (columns, list(back)) == (list(COLUMNS), rows)


@given(TEXTS, st.sampled_from(",;\t"))
def test_no_text_starts_a_formula(text, delimiter):
    lines = io.StringIO(stored(".csv", [{"file": text}]).decode("utf-8-sig"), newline="")
    cells = [cell for line in csv.reader(lines, delimiter=delimiter) for cell in line]
    assert not [cell for cell in cells if cell.lstrip(" ").startswith(tuple("=+-@"))]


def test_a_film_that_only_a_node_cannot_open_stops_the_run(tmp_path, monkeypatch):
    write(tmp_path, {"here": b"1"})
    row = {"reason_code": "unreadable_file"}
    monkeypatch.setattr(Cluster, "_screen", lambda _, entries: [(entry, row) for entry in entries])
    rows = Cluster(None).screen_all(stores.file_entry(str(tmp_path / name)) for name in ("gone", "here"))
    assert next(rows) == row
    with pytest.raises(LungateError, match="a node of the cluster cannot open"):
        next(rows)
