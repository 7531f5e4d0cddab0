"""The PACS bridge between real peers, while they fail."""

import itertools
import random
import signal
import ssl
import stat
import threading
import time

import pytest
import trustme

from tests.kit import forms
from tests.kit.certificates import issue
from tests.kit.needs import need, needs_program
from tests.kit.pacs import Archive, Worklist, bridge, idle, listed, observed, predecessors, read, small, store, summary
from tests.kit.processes import Service, free_port, lungate, run, until

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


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


def test_no_result_is_lost_or_doubled_while_everything_fails(tmp_path):
    """Each study has a repeated exposure and a blank film. A blow between its films makes the later ones late."""
    rng, studies = random.Random(0), {}
    for number in range(36):
        tags = {"StudyInstanceUID": f"1.3.{number}", "PatientID": f"P{number}", "AccessionNumber": f"A{number}"}
        studies[tags["StudyInstanceUID"]] = [
            small(InstanceNumber=1, **tags),
            forms.dataset(forms.sample((200, 200)) * 0, InstanceNumber=2, **tags),
            small(InstanceNumber=3, **tags),
        ]
    archive, worklist, gateway_port, port = Archive().start(), Worklist().start(), free_port(), free_port()
    flags = ["--destination", archive.destination, "--hl7", worklist.address, "--settle-seconds", 0.5]

    def start_bridge():
        return bridge(tmp_path, f"127.0.0.1:{gateway_port}", *flags, port=port)

    def send():
        for film in itertools.chain(*studies.values()):  # as a modality does: again, until it is acknowledged
            while store(port, film) != 0 and not finished.wait(0.1):
                pass

    finished, sender = threading.Event(), threading.Thread(target=send)
    gateway, service = Service("serve", port=gateway_port), start_bridge()
    try:
        sender.start()
        for blow in range(8):
            time.sleep(rng.uniform(0.8, 2.5))  # the moment of each blow is what is being varied
            service.stop(signal.SIGKILL)
            if blow == 1:
                archive.stop()
                worklist.stop()
            elif blow == 2:
                archive.start()
            elif blow == 3:
                worklist.start()
            elif blow == 4:
                gateway.stop(signal.SIGKILL)
            elif blow == 5:
                gateway = Service("serve", port=gateway_port)
            service = start_bridge()
        sender.join(200)
        until(lambda: idle(service), 200)
    finally:
        finished.set()
        for part in (service, gateway, archive, worklist):
            part.stop()

    results, messages = archive.results(), worklist.messages()
    for study_uid, (first, _, repeat) in studies.items():
        report, picture = sorted(results[repeat.SOPInstanceUID].values(), key=lambda made: made.SeriesNumber)
        assert (report.Modality, picture.Modality) == ("SR", "OT")
        early = [name for name, made in results.get(first.SOPInstanceUID, {}).items() if made.Modality == "SR"]
        assert len(early) <= 1 and set(early) <= set(predecessors(report))
        told = [message for message in messages if observed(message)["110180"] == study_uid]
        assert [message["OBR.F25"] for message in told] in (["P"], ["P", "C"], ["C"])
        assert told[-1]["OBX.F5"] == summary(report)
    # Whatever was sent again was the very same bytes.
    assert len(set(archive.received)) == len({read(file).SOPInstanceUID for file in archive.received})
    assert len(messages) == len({message["MSH.F10"] for message in messages})


def test_a_class_that_is_refused_and_a_message_that_is_rejected_hold_up_nothing_else(gateway, tmp_path):
    with Archive(kinds=["report"]) as archive, Worklist() as worklist:
        worklist.code = "AE"
        flags = ["--destination", archive.destination, "--hl7", worklist.address]
        with bridge(tmp_path, gateway.address, *flags) as service:
            for number in (1, 2):
                assert store(service.port, small(PatientName="O|Brien&Sons^Ann", AccessionNumber=f"A^{number}")) == 0
            until(lambda: len(archive.received) == 2 and service.lines("will try again")[3:])
            until(lambda: all("code AE" in row["error"] for row in listed(tmp_path)))
            worklist.code = "AA"
            until(lambda: idle(service))
    told = {(each["PID.F5.R1.C1"], each["PID.F5.R1.C2"], each["OBR.F18"]) for each in worklist.messages()}
    assert (told, len(worklist.received)) == ({("O|Brien&Sons", "Ann", f"A^{number}") for number in (1, 2)}, 2)
    (study,) = listed(tmp_path, "A^2")
    (result,) = study["results"]
    states = {delivery["kind"]: delivery["state"] for delivery in result["deliveries"]}
    assert states.items() >= {"report": "delivered", "picture": "refused", "message": "delivered"}.items()
    assert any(line["request_id"].startswith(result["request_id"]) for line in gateway.lines("audit"))
    assert "Test^Patient" not in service.log + str(study)  # which the worklist's answers hold


def test_a_full_disk_refuses_the_film(tmp_path):
    need(
        run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path, ok=False).returncode == 0, "the right to mount"
    )
    try:
        with bridge(tmp_path / "state", "127.0.0.1:1", "--min-free-megabytes", 0) as service:
            statuses = [store(service.port, small()) for _ in range(16)]
            assert set(statuses) == {0, 0xA700}
            assert len(listed(tmp_path / "state")) == statuses.count(0)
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
    assert [len(made) for made in archive.results().values()] == [2]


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
        "--hl7-ca",
        own.authority,
    ]
    with (
        Archive(listening) as archive,
        Worklist(listening) as worklist,
        bridge(
            tmp_path, gateway.address, "--destination", archive.destination, "--hl7", worklist.address, *flags
        ) as service,
    ):
        assert [store(service.port, small(), tls=tls) for tls in (None, anonymous, calling)] == [None, None, 0]
        assert until(lambda: len(archive.received) >= 2 and worklist.received)
