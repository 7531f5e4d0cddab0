"""A release with findings, and no target or anomaly score, in each place where a result is shown."""

import io

import pydicom

from lungate.results.film import PictureKind, Result
from lungate.results.scores import Decision, Finding, FindingDecision, Scores
from lungate_gateway.pacs.documents.picture import make_picture
from lungate_gateway.pacs.documents.report import make_report
from tests.kit import forms
from tests.kit.pacs import document_for
from tests.kit.web import Site

FINDINGS = {
    "Atelectasis": Finding(0.01, 0.1, FindingDecision.ABSENT),
    "<b>Effusion": Finding(0.6, 0.2, FindingDecision.PRESENT),
}
RESULT = Result(
    "ours",
    Scores(decision=Decision.SUSPECTED, findings=FINDINGS),
    pictures={PictureKind.OVERLAY: forms.png(forms.eight_bit(forms.sample()))},
)
LINE = "effusion: present, at 60.0% against a threshold of 20.0%."


def test_in_the_dicom_objects(film):
    report = pydicom.dcmread(io.BytesIO(make_report(document_for(film, RESULT))))
    texts = [str(element.value) for element in report.iterall() if element.keyword in ("TextValue", "CodeMeaning")]
    assert {f"<b>{LINE}", "Flagged for <b>effusion"} <= set(texts)
    assert pydicom.dcmread(io.BytesIO(make_picture(document_for(film, RESULT)))).Rows > 700


def test_on_the_page_and_in_a_notebook(tmp_path):
    with Site(tmp_path) as site:
        site.answer = RESULT
        page = site.signed_in().upload(b"a film").text
    for html in (page, RESULT._repr_html_()):
        assert html.index(f"&lt;b&gt;{LINE}") < html.index("Atelectasis: absent")
        assert "<b>e" not in html
