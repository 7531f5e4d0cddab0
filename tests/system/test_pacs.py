"""The PACS bridge, with real peers and dcmtk's and dicom3tools' checkers."""

import json
import random
import signal
import ssl
import stat
import threading
import time

import pytest
import trustme
from pydicom import uid

from lungate.client import PictureKind
from lungate_gateway.pacs.capture import make_capture
from lungate_gateway.pacs.objects import source_of
from lungate_gateway.pacs.queue import Queue
from lungate_gateway.pacs.report import make_report
from tests.kit import films, forms
from tests.kit.certificates import issue
from tests.kit.needs import need, needs_program
from tests.kit.pacs import Archive, bridge, idle, listed, read, small, store
from tests.kit.processes import Process, Service, fetch, free_port, listens, lungate, run, until

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
JAPANESE = "Yamada^Tarou=山田^太郎=やまだ^たろう"


def test_orthanc_gets_one_report_and_one_capture_for_each_film(own_network, site, tmp_path):
    """Orthanc forwards all that it stores, our results too. It listens on every address, hence the network."""
    (tmp_path / "forward.lua").write_text("function OnStoredInstance(id) SendToModality(id, 'lungate') end")
    config = {
        "StorageDirectory": str(tmp_path / "orthanc"),
        "DicomAet": "PACS",
        "DicomModalities": {"lungate": ["LUNGATE", "127.0.0.1", 11112]},
        "LuaScripts": [str(tmp_path / "forward.lua")],
    }
    (tmp_path / "orthanc.json").write_text(json.dumps(config))

    def orthanc(path, body=None):
        return json.loads(fetch(f"http://127.0.0.1:8042{path}", body))

    def studies():
        kinds = {}
        for series in orthanc("/series?expand"):
            kinds.setdefault(series["ParentStudy"], []).extend(
                [series["MainDicomTags"]["Modality"]] * len(series["Instances"])
            )
        return {study: sorted(found) for study, found in kinds.items()}

    with (
        Process(needs_program("Orthanc"), tmp_path / "orthanc.json") as pacs,
        Service("serve", "--repository", site.root) as gateway,
        bridge(tmp_path / "state", gateway.address, "--destination", "PACS@127.0.0.1:4242", port=11112) as service,
    ):
        pacs.wait_for(lambda: listens(8042))
        for number, syntax in enumerate((uid.ExplicitVRLittleEndian, uid.JPEGLSLossless, uid.JPEG2000Lossless)):
            orthanc(
                "/instances",
                forms.dicom(
                    forms.sample(),
                    syntax,
                    PatientID=f"P{number}",
                    SpecificCharacterSet="ISO_IR 192",
                    PatientName=JAPANESE,
                ),
            )
        until(lambda: service.metric("lungate_pacs_received_total", outcome="own") == 6, 60)
        for promoted in (False, True):
            if promoted:
                films.add_release(site, "second", tmp_path)
                lungate("release", "promote", "second", "--repository", site.root)
                until(lambda: gateway.metric("lungate_release_info", release="second"))
            orthanc("/modalities/lungate/store", json.dumps(list(studies())).encode())
        assert service.metric("lungate_pacs_received_total", outcome="repeat") == 6
        assert idle(service)
        assert list(studies().values()) == [["CR", "OT", "SR"]] * 3
        assert len(orthanc("/patients")) == 3


def test_dcmtk_can_echo_and_store_and_results_are_only_recorded_with_no_destination(gateway, tmp_path, film):
    (tmp_path / "film.dcm").write_bytes(film)
    with bridge(tmp_path / "state", gateway.address) as service:
        peer = ["-aec", "LUNGATE", "127.0.0.1", service.port]
        run(needs_program("echoscu"), "-aet", "PACS", *peer)
        assert run(needs_program("echoscu"), "-aet", "STRANGER", *peer, ok=False).returncode != 0
        run(needs_program("storescu"), *peer, tmp_path / "film.dcm")
        until(lambda: idle(service))
    rejection, row = listed(tmp_path / "state", "--all")
    assert (rejection["reason_code"], rejection["caller"]) == ("unknown_caller", "STRANGER")
    assert (row["state"], row["result"]["outcome"]) == ("done", "screened")
    queue = tmp_path / "state/queue.sqlite"
    assert stat.S_IMODE(queue.stat().st_mode) == 0o600
    assert b"Test^Patient" not in queue.read_bytes()
    assert film[-400_000:-399_900] not in queue.read_bytes()


def check_objects(film, screen, folder):
    result, source = screen(film, pictures=(PictureKind.OVERLAY,)), source_of(film)
    made = {"report": make_report(source, result)} | (
        {"capture": make_capture(source, result)} if result.scores else {}
    )
    for kind, encoded in made.items():
        (folder / kind).write_bytes(encoded)
        findings = run(needs_program("dciodvfy"), folder / kind, ok=False).stderr
        assert not [line for line in findings.splitlines() if line.startswith("Error")], findings
        for keyword in ("PatientName", "PatientID", "StudyInstanceUID"):
            assert str(read(encoded).get(keyword)) == str(read(film).get(keyword, ""))
    return run(needs_program("dsrdump"), "+Pl", folder / "report").stdout


def test_objects_are_valid_for_every_real_chest_file(data, screen, tmp_path):
    for file in sorted((data / "dicom").glob("chest_*")):
        assert "cannot tell COVID-19 from other pneumonia" in check_objects(file.read_bytes(), screen, tmp_path), (
            file.name
        )


@pytest.mark.parametrize("character_set", [["", "ISO 2022 IR 87"], "ISO_IR 192"])
def test_objects_are_valid_for_a_japanese_name(screen, tmp_path, character_set):
    film = forms.dicom(forms.sample(), SpecificCharacterSet=character_set, PatientName=JAPANESE)
    assert "山田" in check_objects(film, screen, tmp_path)


def test_a_not_screened_report_is_valid(screen, tmp_path):
    noise = forms.sample().ravel()[::-7][: 200 * 200].reshape(200, 200).copy()
    assert "Not screened" in check_objects(forms.dicom(noise), screen, tmp_path)


def test_no_film_is_lost_or_answered_twice_while_everything_fails(tmp_path):
    rng, sent = random.Random(0), [small() for _ in range(200)]
    archive, gateway_port, port = Archive().start(), free_port(), free_port()

    def start_bridge():
        return bridge(tmp_path, f"127.0.0.1:{gateway_port}", "--destination", archive.destination, port=port)

    def send():
        for film in sent:  # as a modality does: again, until it is acknowledged
            while store(port, film) != 0 and not finished.wait(0.1):
                pass

    finished, sender = threading.Event(), threading.Thread(target=send)
    gateway, service = Service("serve", port=gateway_port), start_bridge()
    try:
        sender.start()
        for blow in range(8):
            time.sleep(rng.uniform(0.8, 2.5))  # the moment of each blow is what is being varied
            service.stop(signal.SIGKILL)
            if blow in (1, 4):
                archive.stop() if blow == 1 else gateway.stop(signal.SIGKILL)
            elif blow == 2:
                archive.start()
            elif blow == 5:
                gateway = Service("serve", port=gateway_port)
            service = start_bridge()
        sender.join(200)
        until(lambda: idle(service), 200)
    finally:
        finished.set()
        for part in (service, gateway, archive):
            part.stop()
    results = archive.results()
    assert set(results) == {film.SOPInstanceUID for film in sent}
    assert all(sorted(result.Modality for result in made.values()) == ["OT", "SR"] for made in results.values())
    assert len(set(archive.received)) == 400  # whatever was sent again was the very same bytes


def test_a_full_disk_refuses_the_film(tmp_path):
    need(
        run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path, ok=False).returncode == 0, "the right to mount"
    )
    try:
        with bridge(tmp_path / "state", "127.0.0.1:1", "--min-free-megabytes", 0) as service:
            statuses = [store(service.port, small()) for _ in range(16)]
            assert set(statuses) == {0, 0xA700}
            assert len(Queue(tmp_path / "state").rows(everything=True)) == statuses.count(0)
    finally:
        run("umount", "--lazy", tmp_path)


def test_what_failed_can_be_listed_retried_and_purged(gateway, tmp_path):
    with (
        Archive() as archive,
        bridge(
            tmp_path, gateway.address, "--destination", archive.destination, "--give-up-hours", 1e-9, "--max-films", 2
        ) as service,
    ):
        archive.status = 0xA700
        assert [store(service.port, small()) for _ in range(3)] == [0, 0, 0xA700]
        until(lambda: service.metric("lungate_pacs_queue_films", state="failed") == 2)
        assert lungate("pacs", "--state", tmp_path, "list").stdout.count("did not store") == 2
        assert "another bridge" in lungate("pacs", "--state", tmp_path, "--callers", "PACS", ok=False).stderr
        archive.status = 0
        lungate("pacs", "--state", tmp_path, "purge", 1)
        lungate("pacs", "--state", tmp_path, "retry")
        until(lambda: idle(service))
    assert len(archive.received) == 2


def test_tls_on_both_sides(gateway, tmp_path):
    authority = trustme.CA()
    own = issue(tmp_path, "bridge", authority)
    listening, calling, anonymous = (
        ssl.create_default_context(purpose, cafile=own.authority)
        for purpose in (ssl.Purpose.CLIENT_AUTH, *[ssl.Purpose.SERVER_AUTH] * 2)
    )
    for context in (listening, calling):
        authority.issue_cert("127.0.0.1").configure_cert(context)
    flags = [
        "--tls-cert",
        own.certificate,
        "--tls-key",
        own.key,
        "--client-ca",
        own.authority,
        "--destination-ca",
        own.authority,
    ]
    with (
        Archive(listening) as archive,
        bridge(tmp_path, gateway.address, "--destination", archive.destination, *flags) as service,
    ):
        assert [store(service.port, small(), tls=tls) for tls in (None, anonymous, calling)] == [None, None, 0]
        assert until(lambda: len(archive.received) == 2)
