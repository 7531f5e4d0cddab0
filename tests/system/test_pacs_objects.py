"""The bridge's objects before dicom3tools' and dcmtk's checkers, and their codes before the standard's tables."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime

import cv2
import numpy as np
import pytest
from pydicom.sr.codedict import codes

from lungate.pipeline.studies import choose_film
from lungate.results.change import Change, Direction
from lungate.results.film import PictureKind
from lungate_gateway.header import read_header
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents.outline import has_outline, make_outline
from lungate_gateway.pacs.documents.picture import make_picture
from lungate_gateway.pacs.documents.rejection import make_rejection
from lungate_gateway.pacs.documents.report import make_report
from tests.kit import forms
from tests.kit.needs import needs_program
from tests.kit.pacs import JAPANESE, check_object, document_for, items, read, summary
from tests.kit.processes import run
from tests.kit.results import drawn, with_opacity

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EARLIER = {"predecessors": (("1.3.1", "1.2.9"),), "previous_taken": datetime(2026, 2, 27)}


def objects_of(film, answer, **fields):
    document, header = document_for(film, answer, **fields), read_header(film)
    rejected = [("1.2.9", kind) for kind in (Kind.REPORT, Kind.PICTURE, Kind.OUTLINE)]
    made = [make_report(document), make_picture(document), make_rejection(document, rejected)]
    if document.result and has_outline(document.result, header):
        made.append(make_outline(document, header))
    return made


def check_objects(film, answer, folder, **fields):
    """Gives the report as dcmtk reads it."""
    made = objects_of(film, answer, **fields)
    for file in made:
        check_object(file, folder)
        for keyword in ("PatientName", "PatientID", "StudyInstanceUID"):
            assert str(read(file).get(keyword)) == str(read(film).get(keyword, ""))
    (folder / "report").write_bytes(made[0])
    return run(needs_program("dsrdump"), "+Pl", folder / "report").stdout


def answers():
    """Between them they have every kind of item."""
    change = Change(Direction.WORSE, None, 1.0, 2.5, 1.2)
    for direction, extents in zip(Direction, [(1, 0), (2, 1.5), (4, 3)], strict=True):
        yield replace(choose_film([drawn(with_opacity(*extents))] * 2), change=replace(change, direction=direction))
    yield drawn(with_opacity())
    yield drawn(with_opacity(2, 2, doubts=("of a doubt",)))
    yield None


def test_objects_are_valid_for_every_real_chest_file(data, screen, tmp_path):
    for file in sorted((data / "dicom").glob("chest_*")):
        result = screen(film := file.read_bytes(), pictures=(PictureKind.OVERLAY, PictureKind.OPACITY_MASK))
        assert result.scores.limits[0] in check_objects(film, result, tmp_path), file.name
        check_object(make_outline(document_for(film, drawn(with_opacity(2))), read_header(film)), tmp_path)


@pytest.mark.parametrize("character_set", [["", "ISO 2022 IR 87"], "ISO_IR 192"])
def test_objects_are_valid_for_a_japanese_name(tmp_path, character_set):
    film = forms.dicom(forms.sample(), SpecificCharacterSet=character_set, PatientName=JAPANESE)
    assert "山田" in check_objects(film, drawn(with_opacity(2)), tmp_path)


def test_every_kind_of_result_is_valid(screen, film, tmp_path):
    noise = forms.sample().ravel()[::-7][: 200 * 200].reshape(200, 200).copy()
    for answer in [*answers(), screen(forms.dicom(noise))]:
        assert document_for(film, answer).summary in check_objects(film, answer, tmp_path, **EARLIER)


def test_every_code_is_in_the_standard_s_tables(film):
    """pydicom's tables are generated from PS3.16. These two are in SNOMED CT, but not in those tables."""
    beyond = {("SCT", "840544004"), ("SCT", "399208008")}
    known = defaultdict(set)
    for scheme in (codes.DCM, codes.SCT, codes.LN):
        for code in (getattr(scheme, name) for name in scheme.dir()):
            known[code.scheme_designator, code.value].add(re.sub(r" \(.*\)$", "", code.meaning).casefold())
    used = set()
    for answer in answers():
        for made in map(read, objects_of(film, answer)):
            sequences = [element for element in made.iterall() if element.keyword.endswith("CodeSequence")]
            used |= {
                (item.CodingSchemeDesignator, item.CodeValue, item.CodeMeaning) for each in sequences for item in each
            }
    public = {
        (scheme, value): meaning for scheme, value, meaning in used if scheme not in ("99LUNGATE", "UCUM", "RFC5646")
    }
    assert len(public) > 30
    assert {code for code, meaning in public.items() if meaning.casefold() not in known[code]} <= beyond


def test_the_report_leads_with_the_summary_and_codes_each_zone_on_its_side(film):
    report = read(make_report(document_for(film, result := with_opacity(2, 0.5))))
    screening, opacity = report.ContentSequence[-1].ContentSequence
    first = next(item for item in screening.ContentSequence if item.RelationshipType == "CONTAINS")
    assert first.TextValue == summary(report) == result.summary
    found = items(opacity)
    assert (found["OPACITY"], found["246112005"], found["EXTENT"]) == (["Present"], ["Moderate"], [2.5])
    by_site = {}
    for item in opacity.ContentSequence:
        if item.ValueType == "NUM" and (site := items(item)):
            by_site[site["272741003"][0], site["363698007"][0]] = item.MeasuredValueSequence[0].NumericValue
    assert {site: value for site, value in by_site.items() if value} == {
        ("Right", "Lung"): 2,
        ("Right", "Middle zone of lung"): 50,
        ("Right", "Lower zone of lung"): 100,
        ("Left", "Lung"): 0.5,
        ("Left", "Lower zone of lung"): 38,
    }


def rendered(film, state, folder):
    """The film through the presentation state, and the points of its lines, both as dcmtk reads them."""
    (folder / "film").write_bytes(film)
    (folder / "state").write_bytes(state)
    run(needs_program("dcmpschk"), folder / "state")
    done = run(needs_program("dcmp2pgm"), "-v", "-p", folder / "state", folder / "film", folder / "film.pgm")
    points = re.findall(r"([\d.]+)\\([\d.]+),", (done.stdout + done.stderr).partition("graphic 1")[2])
    return cv2.imread(str(folder / "film.pgm"), cv2.IMREAD_GRAYSCALE), np.array(points, float)


@pytest.mark.parametrize("form", ["MONOCHROME1", "several windows", "VOI table and window", "rescaled"])
def test_the_film_looks_as_ever_under_its_outline(tmp_path, form):
    film = forms.LOSSLESS[form](pixels := forms.sample((400, 320)))
    state = make_outline(document_for(film, drawn(with_opacity(2), (640, 512))), read_header(film))
    check_object(state, tmp_path)
    picture, points = rendered(film, state, tmp_path)
    assert np.abs(picture - forms.eight_bit(pixels).astype(int)).mean() < 2
    assert [*points.min(0), *points.max(0)] == pytest.approx([40, 200, 120, 300], abs=1)
