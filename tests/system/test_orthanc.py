"""Studies through a real Orthanc, which forwards all that it stores to the bridge, our own results too."""

import json
from datetime import date, timedelta

import cv2
import numpy as np
import pytest
from pydicom import uid

from lungate.releases.publishing import publish
from tests.kit import forms
from tests.kit.needs import needs_program
from tests.kit.pacs import (
    JAPANESE,
    Worklist,
    bridge,
    check_object,
    film_of,
    idle,
    items,
    listed,
    observed,
    predecessors,
    read,
    referenced,
    summary,
)
from tests.kit.processes import Process, Service, fetch, listens, lungate, until

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Orthanc:
    """It listens on every address, so it needs a network of its own."""

    def __init__(self, folder):
        (folder / "forward.lua").write_text("function OnStoredInstance(id) SendToModality(id, 'lungate') end")
        config = {
            "StorageDirectory": str(folder / "orthanc"),
            "DicomAet": "PACS",
            "DicomModalities": {"lungate": ["LUNGATE", "127.0.0.1", 11112]},
            "LuaScripts": [str(folder / "forward.lua")],
            "OverwriteInstances": True,
        }
        (folder / "orthanc.json").write_text(json.dumps(config))
        self.process = Process(needs_program("Orthanc"), folder / "orthanc.json")
        self.process.wait_for(lambda: listens(8042))

    def ask(self, path, body=None, method=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        return json.loads(fetch(f"http://127.0.0.1:8042{path}", data, method) or "null")

    def find(self, level, **query):
        return self.ask("/tools/find", {"Level": level, "Query": query})

    def files(self, **query):
        return [fetch(f"http://127.0.0.1:8042/instances/{each}/file") for each in self.find("Instance", **query)]

    def reports(self, **query):
        """From the first to the latest."""
        return sorted(map(read, self.files(Modality="SR", **query)), key=lambda report: len(predecessors(report)))


class Hospital:
    """Orthanc, a worklist, the bridge and a gateway."""

    def __init__(self, folder, orthanc, service, worklist):
        self.folder, self.orthanc, self.service, self.worklist = folder, orthanc, service, worklist

    def upload(self, *datasets):
        self.wait_after(len(datasets), lambda: [self.orthanc.ask("/instances", forms.save(each)) for each in datasets])

    def wait_after(self, film_count, action):
        """Until so many films have reached the bridge, and it has nothing left to do."""

        def arrived():
            received = "lungate_pacs_received_total"
            return sum(self.service.metric(received, outcome=outcome) for outcome in ("queued", "repeat"))

        expected = arrived() + film_count
        action()
        until(lambda: arrived() >= expected and idle(self.service), 90)

    def forward(self, film_count, **query):
        studies = self.orthanc.find("Study", **query)
        self.wait_after(film_count, lambda: self.orthanc.ask("/modalities/lungate/store", studies))

    def told(self, accession):
        return [message for message in self.worklist.messages() if message["OBR.F18"] == accession]

    def check_objects(self):
        for file in self.orthanc.files(Manufacturer="Lungate"):
            check_object(file, self.folder)


@pytest.fixture
def hospital(own_network, site, tmp_path):
    orthanc = Orthanc(tmp_path)
    with orthanc.process, Worklist() as worklist, Service("serve", "--repository", site.root) as gateway:
        flags = ["--destination", "PACS@127.0.0.1:4242", "--hl7", worklist.address, "--settle-seconds", 2]
        with bridge(tmp_path / "state", gateway.address, *flags, port=11112) as service:
            hospital = Hospital(tmp_path, orthanc, service, worklist)
            hospital.gateway = gateway
            yield hospital


def film(name, pixels=None, syntax=uid.ExplicitVRLittleEndian, *, time="0900", **tags):
    """Of the study, the patient and the accession number that go by this name. Each name has pixels of its own."""
    if pixels is None:
        pixels = forms.enlarge(forms.sample(), (420, 400), seed=[*name.encode(), int(time)])
    study_uid = uid.generate_uid(entropy_srcs=[name])
    usual = {"StudyInstanceUID": study_uid, "PatientID": name, "AccessionNumber": name, "PatientAge": "050Y"}
    day = tags.get("StudyDate", f"{date.today():%Y%m%d}")
    seconds = sum(name.encode()) % 60
    return forms.dataset(pixels, syntax, **usual | {"AcquisitionDateTime": f"{day}{time}{seconds:02}"} | tags)


def lateral(name, data):
    pixels = cv2.imread(str(data / "not_frontal/lateral_chest/000002-14.jpg"), cv2.IMREAD_GRAYSCALE)
    return film(name, forms.enlarge(pixels, (420, 400), seed=len(name)), time="0901", ViewPosition="LL")


def copies(name, original):
    """An edge-enhanced copy, and another product's heat map."""
    pixels = original.pixel_array.astype(np.float32)
    sharpened = (3 * pixels - 2 * cv2.GaussianBlur(pixels, (0, 0), 6)).clip(0, 4095).astype(np.uint16)
    heat = cv2.circle(np.dstack([forms.eight_bit(pixels)] * 3), (120, 250), 50, (255, 80, 0), -1)
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    return [
        film(name, sharpened, time="0902", ImageType=["DERIVED", "SECONDARY"]),
        film(name, heat, time="0903", SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT", **colour),
    ]


def test_each_study_gets_one_report_and_one_picture(hospital, data, site, tmp_path):
    orthanc, original = hospital.orthanc, film("derived", None, uid.JPEG2000Lossless)
    pa = film("pair", None, uid.JPEGLSLossless, SpecificCharacterSet="ISO_IR 192", PatientName=JAPANESE)
    studies = {
        "pair": [pa, lateral("pair", data)],
        "repeat": [film("repeat", time="0904"), film("repeat")],
        "derived": [original, *copies("derived", film("derived"))],
        "lateral": [lateral("lateral", data)],
    }
    studies["pair"][1].update({"SpecificCharacterSet": "ISO_IR 192", "PatientName": JAPANESE})
    hospital.upload(*(each for study in studies.values() for each in study))
    for promoted in (False, True):  # a PACS may forward whole studies again, whatever release is live by then
        if promoted:
            publish(site, site.release().derived("second"), site)
            lungate("release", "promote", "second", "--repository", site.root)
            until(lambda: hospital.gateway.metric("lungate_release_info", release="second"))
        hospital.forward(8)

    notes = {"pair": ["not_frontal", "used"], "repeat": ["repeated", "used"], "lateral": ["not_frontal"]}
    notes["derived"] = ["colour_capture", "derived", "used"]
    for name, (used, *_) in studies.items():
        (report,), (message,) = orthanc.reports(PatientID=name), hospital.told(name)
        pictures = list(map(read, orthanc.files(PatientID=name, Manufacturer="Lungate", Modality="OT")))
        assert [film_of(made) for made in (report, *pictures)] == [used.SOPInstanceUID] * (
            1 if name == "lateral" else 2
        )
        assert summary(report).startswith("Not screened") == (name == "lateral")
        assert message["OBX.F5"] == summary(report) and report.SeriesDescription[:6] == summary(report)[:6]
        (study,) = [row for row in listed(tmp_path / "state", name) if row["id"]]
        assert sorted(each["note"] for each in study["films"]) == notes[name]
    assert str(orthanc.reports(PatientID="pair")[0].PatientName) == JAPANESE
    assert len(orthanc.find("Patient")) == len(orthanc.find("Study")) == 4
    assert hospital.service.metric("lungate_pacs_worked_total", outcome="resent") == 0
    hospital.check_objects()


def test_late_films_corrections_and_priors(hospital, data, site):
    orthanc, yesterday = hospital.orthanc, f"{date.today() - timedelta(1):%Y%m%d}"
    first = {name: film(name) for name in ("age", "view", "accession", "wrong", "lost")}
    hospital.upload(*first.values(), lateral("late", data), prior := film("prior", StudyDate=yesterday))
    before = {name: orthanc.reports(PatientID=name)[0] for name in (*first, "late")}

    def correct():
        first["age"].PatientAge, first["view"].ViewPosition, first["accession"].AccessionNumber = "003Y", "AP", "A2"
        for each in (first["age"], first["view"], first["accession"], film("late"), film("next", PatientID="prior")):
            orthanc.ask("/instances", forms.save(each))
        # Orthanc's own correction gives the film new UIDs, and keeps the old one.
        (wrong,) = orthanc.find("Instance", SOPInstanceUID=first["wrong"].SOPInstanceUID)
        names = {
            "PatientID": "right",
            "AccessionNumber": "right",
            "StudyInstanceUID": "1.3.4",
            "SeriesInstanceUID": "1.4",
        }
        change = json.dumps({"Replace": names, "Force": True}).encode()
        orthanc.ask("/instances", fetch(f"http://127.0.0.1:8042/instances/{wrong}/modify", change))

    hospital.wait_after(6, correct)
    after = {name: orthanc.reports(PatientID=name)[-1] for name in (*first, "late", "right")}
    for name in ("age", "view", "accession", "late", "wrong"):
        assert predecessors(after[name]) == [before[name].SOPInstanceUID], name
    assert summary(after["age"]).startswith("Indeterminate") and "122157" not in items(after["age"])
    assert after["view"].SeriesDescription.startswith("Corrected: ") and after["accession"].AccessionNumber == "A2"
    assert summary(before["late"]).startswith("Not screened") and not summary(after["late"]).startswith("Not screened")
    assert items(after["wrong"])["RESULT"] == ["Withdrawn"]
    assert predecessors(after["right"]) == [before["wrong"].SOPInstanceUID]
    (note,) = map(read, orthanc.files(PatientID="wrong", Modality="KO"))
    assert before["wrong"].SOPInstanceUID in referenced(note.CurrentRequestedProcedureEvidenceSequence)
    statuses = {"age": "PC", "view": "PC", "late": "PC", "accession": "PW", "A2": "P", "wrong": "PW", "right": "P"}
    assert {name: "".join(each["OBX.F11"] for each in hospital.told(name)) for name in statuses} == statuses

    (study,) = listed(hospital.folder / "state", "next")
    change, (report,) = study["results"][0]["change"], orthanc.reports(AccessionNumber="next")
    assert change["previous_study_uid"] == prior.StudyInstanceUID
    if "lung_opacity.extent_noise" in site.release().quality:
        assert change["direction"] == "unchanged" and "111049" in items(report)
        assert observed(hospital.told("next")[0])["111049"].startswith("129723006^")
    else:
        assert change["direction"] is None and change["text"] in items(report)["121106"]
    hospital.check_objects()

    ours = sorted(orthanc.files(PatientID="lost", Manufacturer="Lungate"))
    for instance in orthanc.find("Instance", PatientID="lost", Manufacturer="Lungate"):
        orthanc.ask(f"/instances/{instance}", method="DELETE")
    hospital.forward(1, PatientID="lost")
    assert sorted(orthanc.files(PatientID="lost", Manufacturer="Lungate")) == ours and len(hospital.told("lost")) == 1
    hospital.forward(1, PatientID="wrong")
    assert len(orthanc.reports(PatientID="wrong")) == 2 and len(hospital.told("right")) == 1
