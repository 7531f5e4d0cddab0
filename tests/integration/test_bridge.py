"""The PACS bridge loses nothing in silence, and no peer or full disk can stop it."""

import os
import signal
import socket
import ssl
import struct
from contextlib import ExitStack, suppress
from datetime import date
from pathlib import Path

import pytest
import trustme
from pydicom import uid
from pynetdicom import AE, _config

from lungate.limits import MAX_BYTES
from tests.kit import forms
from tests.kit.certificates import issue
from tests.kit.needs import need
from tests.kit.pacs import Archive, bridge, idle, listed, read, small, store, summary
from tests.kit.processes import free_port, run, until

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NO_GATEWAY = "127.0.0.1:1"
TODAY = date.today()


@pytest.fixture(scope="module")
def running(gateway, tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    with Archive() as archive, bridge(state, gateway.address, "--destination", archive.destination) as service:
        archive.status = 0xB000
        service.state, service.archive = state, archive
        yield service


def results_for(service, film):
    until(lambda: idle(service))
    return list(service.archive.results().get(film.SOPInstanceUID, {}).values())


def blank(**tags):
    return forms.dataset(forms.sample((200, 200)) * 0, **tags)


def cut_short(**tags):
    film = small(**tags)
    film.PixelData = film.PixelData[:1000]
    return film


@pytest.mark.parametrize(
    "tags",
    [
        {"StudyDate": "00000000"},
        {"StudyDate": "19000101"},
        {"StudyDate": f"{TODAY:01%m%Y}"},
        {"StudyDate": "20010101", "AcquisitionDate": f"{TODAY:%Y%m%d}"},
        {"StudyDate": "20010101", "AcquisitionDateTime": f"{TODAY:%Y%m%d}0830"},
        {"BodyPartExamined": "SKULL"},
        {"PatientBirthDate": "19450231", "StudyTime": "1200-1300", "PatientID": "AB\\123"},
    ],
    ids=str,
)
def test_a_new_chest_film_is_screened_whatever_its_tags_say(running, tags):
    film = small(**tags)
    assert store(running.port, film) == 0
    results = results_for(running, film)
    assert sorted(result.Modality for result in results) == ["OT", "SR"]
    assert all(result.PatientID == film.PatientID for result in results)


@pytest.mark.parametrize(
    ("make", "tags", "status"),
    [
        (small, {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, 0),
        (small, {"PresentationIntentType": "FOR PROCESSING"}, 0),
        (small, {"Modality": "RF"}, 0),
        (blank, {"BodyPartExamined": "PECHO"}, 0),
        (cut_short, {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Jörg"}, 0xC000),
    ],
)
def test_a_film_with_no_score_gets_one_report(running, make, tags, status):
    film = make(**tags)
    assert [store(running.port, film) for _ in range(2)] == [status] * 2
    (report,) = results_for(running, film)
    assert "Not screened" in str(report)
    assert (report.StudyInstanceUID, report.PatientName) == (film.StudyInstanceUID, film.PatientName)


def test_only_new_pixels_or_a_corrected_patient_make_a_film_new(running):
    first = small()
    same = {"SOPInstanceUID": first.SOPInstanceUID, "StudyInstanceUID": first.StudyInstanceUID}
    cropped = forms.dataset(forms.sample((200, 200))[20:, 20:].copy(), uid.RLELossless, **same)
    cropped.SOPInstanceUID = first.SOPInstanceUID  # compressing it gave it a new one
    for film, outcome in [
        (cut_short(**same), "unreadable"),
        (first, "queued"),
        (small(**same), "repeat"),
        (small(uid.JPEGLSLossless, **same), "repeat"),
        (small(**same, PatientID="corrected"), "queued"),
        (cropped, "queued"),
    ]:
        before = running.metric("lungate_pacs_received_total", outcome=outcome)
        store(running.port, film)
        until(lambda: idle(running))
        assert running.metric("lungate_pacs_received_total", outcome=outcome) == before + 1, outcome
    reports = [(made.PatientID, summary(made)[:9]) for made in results_for(running, first) if made.Modality == "SR"]
    assert [(who, words) for who, words in reports if words in ("Not read,", "Withdrawn")] == [
        ("P1", "Not read,"),
        ("P1", "Withdrawn"),
        ("corrected", "Withdrawn"),
    ]
    assert len(reports) == 6


def test_every_dropped_object_leaves_its_reason(running):
    repeat = small()
    store(running.port, repeat)
    sent = {
        "repeat": repeat,
        "own_result": small(Manufacturer="Lungate"),
        "old_study": small(StudyDate="20010101", AcquisitionDate="19000101"),
        "other_sop_class": small(SOPClassUID=uid.CTImageStorage, Modality="CT"),
        "other_modality": small(SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="CT"),
        "other_body_part": blank(BodyPartExamined="KNEE"),
        "no_study": small(StudyInstanceUID=None),
        "truncated": cut_short(),
    }
    assert [store(running.port, film) for film in sent.values()] == [0] * 6 + [0xC000] * 2
    assert results_for(running, sent["other_body_part"]) == []
    rows = listed(running.state, "--all")
    dropped = {(row["reason_code"], row["instance_uid"]) for row in rows if row["state"] == "dropped"}
    assert dropped >= {(reason, film.SOPInstanceUID) for reason, film in sent.items()}
    assert "Test^Patient" not in running.log + str(rows)
    assert repeat.SOPInstanceUID not in running.log


def associate(port, syntax=uid.ExplicitVRLittleEndian):
    entity = AE("PACS")
    entity.add_requested_context(uid.ComputedRadiographyImageStorage, syntax)
    return entity.associate("127.0.0.1", port, ae_title="LUNGATE")


def test_every_rejected_association_leaves_its_reason(running):
    video = small()
    video.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    assert store(running.port, small(), caller="STRANGER") is None
    assert store(running.port, small(), called="OTHER") is None
    assert store(running.port, small(SOPClassUID="1.2.3.4")) is None
    assert store(running.port, video) is None
    for opening in (b"GET / HTTP/1.1\r\n\r\n", struct.pack(">BBL", 1, 0, 2**31)):
        with socket.create_connection(("127.0.0.1", running.port), 10) as connection, suppress(ConnectionError):
            connection.sendall(opening)
            connection.recv(10)
    associations = [associate(running.port) for _ in range(11)]
    assert associations[-1].is_rejected
    half_a_command = struct.pack(">BBLLBB", 4, 0, 8, 4, 1, 1) + bytes(2)
    associations[0].dul.socket.send(half_a_command)
    associations[0].abort()
    for association in associations:
        association.release()
    until(lambda: running.metric("lungate_pacs_rejected_total") >= 8)
    assert {(row["reason_code"], row["caller"], row["address"]) for row in listed(running.state, "--dropped")} >= {
        ("unknown_caller", "STRANGER", "127.0.0.1"),
        ("wrong_called_title", "PACS", "127.0.0.1"),
        ("unsupported_sop_class", "PACS", "127.0.0.1"),
        ("unsupported_syntax", "PACS", "127.0.0.1"),
        ("not_dicom", "", "127.0.0.1"),
        ("too_many_associations", "PACS", "127.0.0.1"),
        ("interrupted", "PACS", "127.0.0.1"),
    }


def test_a_huge_object_is_not_held_whole(running):
    def peak_memory():
        status = Path(f"/proc/{running.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    video, film = small(SOPClassUID=uid.XRayAngiographicImageStorage), small()
    video.PixelData = film.PixelData = bytes(MAX_BYTES + 2**22)
    before = peak_memory()
    assert store(running.port, video, seconds=60) == 0
    assert peak_memory() - before < MAX_BYTES / 4
    assert store(running.port, film, seconds=60) == 0xC000
    (report,) = results_for(running, film)
    assert "Not screened" in str(report)


@pytest.mark.parametrize("secure", [False, True])
def test_silent_and_stalled_connections_hold_up_nobody(tmp_path, secure):
    files = issue(tmp_path, "bridge", trustme.CA())
    flags = ["--tls-cert", files.certificate, "--tls-key", files.key] if secure else []
    tls = ssl.create_default_context(cafile=files.authority) if secure else None
    with bridge(tmp_path, NO_GATEWAY, *flags) as service, ExitStack() as connections:
        for opening in [b"", b"\x16" if secure else b"\x01"] * 11:
            connections.enter_context(socket.create_connection(("127.0.0.1", service.port), 10)).sendall(opening)
        assert store(service.port, small(), tls=tls) == 0
        if secure:
            assert store(service.port, small()) is None
            until(lambda: service.metric("lungate_pacs_rejected_total", reason="tls_failed"))
        service.process.terminate()
        assert service.process.wait(15) == 0


def test_sigterm_does_not_wait_for_a_hung_destination(gateway, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        hung.settimeout(30)
        with bridge(tmp_path, gateway.address, "--destination", f"PACS@127.0.0.1:{hung.getsockname()[1]}") as service:
            store(service.port, small())
            with hung.accept()[0]:
                service.process.terminate()
                assert service.process.wait(15) == 0
    assert [row["state"] for row in listed(tmp_path)] == ["screened"]


def test_a_finished_study_and_its_drops_expire(gateway, tmp_path):
    with bridge(tmp_path, gateway.address, "--keep-days", 1e-5) as service:
        film = small(SOPInstanceUID="1.2.3.4.5.6.7.8.9")
        assert (store(service.port, film), store(service.port, small(StudyDate="20010101"))) == (0, 0)
        until(lambda: service.metric("lungate_pacs_worked_total", outcome="screened") and not listed(tmp_path, "--all"))
    assert not any(b"1.2.3.4.5.6.7.8.9" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_deleted_film_is_in_no_journal(gateway, tmp_path):
    state, film = tmp_path / "state", small()
    with bridge(state, NO_GATEWAY) as service:
        assert store(service.port, film) == 0
        service.stop(signal.SIGKILL)
    listed(state)  # recovers from the kill
    (journal := state / "queue.sqlite-journal").touch()
    os.link(journal, witness := tmp_path / "witness")  # keeps the journal's blocks in sight if it is unlinked
    with bridge(state, gateway.address) as service:
        until(lambda: idle(service))
    for file in (witness, *state.iterdir()):
        assert b"Test^Patient" not in file.read_bytes()
        assert film.PixelData[40_000:40_064] not in file.read_bytes()


def test_results_leave_the_reserve_and_are_sent_once_from_a_full_disk(gateway, tmp_path):
    mounted = run("mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path, ok=False).returncode == 0
    need(mounted, "the right to mount")
    archive = Archive()
    flags = ["--destination", archive.destination, "--min-free-megabytes", 12]
    try:
        with bridge(tmp_path, f"127.0.0.1:{free_port()}", *flags) as service:
            statuses = [store(service.port, small()) for _ in range(14)]
        with bridge(tmp_path, gateway.address, *flags) as service:
            until(lambda: service.metric("lungate_pacs_queue_films", state="received") == 0)
            disk = os.statvfs(tmp_path)
            assert disk.f_bavail * disk.f_frsize >= 12 * 2**20
            with suppress(OSError):  # something else now takes all that is left
                (tmp_path / "filler").write_bytes(bytes(40 * 2**20))
            assert store(service.port, small()) == 0xA700
            with archive:
                until(lambda: idle(service))
    finally:
        run("umount", "--lazy", tmp_path)
    assert set(statuses) == {0, 0xA700}
    assert len(archive.received) == len(set(archive.received))
    assert [len(made) for made in archive.results().values()] == [2] * statuses.count(0)


def test_a_jpeg_xl_film_is_screened(running, tmp_path, monkeypatch):
    """pydicom does not know this syntax, so the film is sent straight from its file."""
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)
    (file := tmp_path / "film.dcm").write_bytes(forms.jpeg_xl(forms.sample((200, 200))))
    film = read(file.read_bytes())
    association = associate(running.port, film.file_meta.TransferSyntaxUID)
    status = association.send_c_store(file).Status
    association.release()
    assert (status, len(results_for(running, film))) == (0, 2)
