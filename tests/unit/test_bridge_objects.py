"""Every object and message can be made for a film, whatever its tags hold."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import config
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from lungate_gateway.header import read_header
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents.message import make_message
from lungate_gateway.pacs.documents.outline import make_outline
from lungate_gateway.pacs.documents.picture import make_picture
from lungate_gateway.pacs.documents.rejection import make_rejection
from lungate_gateway.pacs.documents.report import make_report
from tests.kit import forms
from tests.kit.pacs import document_for, read
from tests.kit.results import drawn, with_opacity

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COPIED = """
    PatientID PatientName IssuerOfPatientID AccessionNumber PatientBirthDate PatientSex StudyID StudyDate StudyTime
    ReferringPhysicianName StudyDescription SeriesInstanceUID BurnedInAnnotation Modality WindowCenter WindowWidth
    RescaleSlope RescaleIntercept VOILUTFunction
"""


@pytest.fixture(scope="module")
def results_for():
    """Makes the objects for a film whose tags hold exactly these bytes."""
    pixels, result = forms.sample((200, 200)), drawn(with_opacity(2, 1))

    def make(**tags):
        film = read(forms.dicom(pixels))
        for keyword, value in tags.items():
            padded = value + b" " * (len(value) % 2)
            film[keyword] = RawDataElement(Tag(keyword), dictionary_VR(keyword), len(padded), padded, 0, False, True)
        document = document_for(file := forms.save(film), result)
        segments = make_message(document, corrects=False).split(b"\r")
        assert [segment[:3] for segment in segments[:5]] == [b"MSH", b"PID", b"OBR", b"TQ1", b"OBX"]
        assert [segment.count(b"|") for segment in segments[1:3]] == [8, 27]
        made = [make_report(document), make_picture(document), make_outline(document, read_header(file))]
        return [*map(read, made), read(make_rejection(document, [("1.2", Kind.PICTURE)]))]

    with config.disable_value_validation():  # as in the bridge
        yield make


@pytest.mark.parametrize(
    ("keyword", "sent", "expected"),
    [
        ("PatientBirthDate", b"19450231", ""),
        ("PatientBirthDate", b"19450101-", ""),
        ("PatientBirthDate", b"1945.02.28", "19450228"),
        ("StudyDate", b"00000000", ""),
        ("StudyDate", b"20200101-20200102", ""),
        ("StudyTime", b"1200-1300", ""),
        ("StudyTime", b"256100", ""),
        ("StudyTime", b"12:30:05.25", "123005.25"),
        ("ReferringPhysicianName", b"Ames\\Bell", ""),
    ],
)
def test_a_date_or_time_is_copied_only_if_it_is_valid(results_for, keyword, sent, expected):
    assert [str(made[keyword].value or "") for made in results_for(**{keyword: sent})] == [expected] * 4


@pytest.mark.parametrize("keyword", ["PatientID", "PatientName", "AccessionNumber", "IssuerOfPatientID"])
def test_a_backslash_in_an_identifier_comes_back_unchanged(results_for, keyword):
    assert [made.get_item(keyword).value for made in results_for(**{keyword: b"AB\\123"})] == [b"AB\\123"] * 4


@pytest.mark.parametrize(("tags", "expected"), [(b"YES", "YES"), (b"yes", "YES"), (b"NO", "NO"), (b"", None)])
def test_the_picture_says_of_burned_in_text_what_the_film_said(results_for, tags, expected):
    assert results_for(BurnedInAnnotation=tags)[1].get("BurnedInAnnotation") == expected


awkward_values = st.binary(max_size=80) | st.text("0123456789.:-\\^= AY", max_size=80).map(str.encode)


@settings(max_examples=25)
@given(tags=st.fixed_dictionaries(dict.fromkeys(COPIED.split(), awkward_values)))
def test_no_value_of_a_tag_stops_a_result(results_for, tags):
    (study_uid,) = {made.StudyInstanceUID for made in results_for(**tags)}
    assert study_uid
