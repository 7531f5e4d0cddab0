"""The HL7 message, what counts as its acknowledgement, and the summary that fits a series description."""

import socket
import threading
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungate.results.change import Change, Direction
from lungate.results.scores import Decision
from lungate.results.study import StudyResult
from lungate_gateway.pacs.destinations import Destination, Kind
from lungate_gateway.pacs.documents.message import make_message
from lungate_gateway.pacs.documents.source import unchecked
from lungate_gateway.pacs.mllp import MllpSender
from tests.kit import forms
from tests.kit.pacs import checked, document_for, small
from tests.kit.results import with_opacity

FILM = forms.save(small())


def message_for(result, **tags):
    document = document_for(FILM, result)
    document.source.update(unchecked(tags))
    return make_message(document, corrects=False)


@pytest.mark.parametrize(
    ("result", "priority", "flag"),
    [
        (with_opacity(), "R", ""),
        (with_opacity(2.4), "R", "A"),
        (with_opacity(2.5), "A", "A"),
        (with_opacity(3, 2.5), "S", "AA"),
        (with_opacity(4, 4, doubts=("of a doubt",)), "R", ""),
    ],
)
def test_the_priority_follows_the_extent(result, priority, flag):
    message = checked(message_for(result).decode())
    assert (message["TQ1.F9"], message["OBR.F27.R1.C6"], message["OBX.F8"]) == (priority, priority, flag)


words = st.text('ab|&~"ü山', min_size=1, max_size=8)


@given(family=words, given_name=words, identifier=st.text('ab|^&~\\"', min_size=1, max_size=8))
def test_delimiters_in_a_name_or_an_identifier_stay_text(family, given_name, identifier):
    tags = {"PatientName": f"{family}^{given_name}^^Dr^Jr^Esq", "PatientID": identifier, "AccessionNumber": identifier}
    message = checked(message_for(with_opacity(), **tags).decode())
    assert [message[f"PID.F5.R1.C{number}"] for number in (1, 2, 4, 5)] == [family, given_name, "Jr^Esq", "Dr"]
    assert message["PID.F3"] == message["OBR.F18"] == identifier


def test_a_line_break_or_a_frame_s_end_in_a_name_starts_nothing():
    message = message_for(with_opacity(), PatientName="Ames\rOBX|1\x1c\x0b")
    assert checked(message.decode())["PID.F5"].strip() == "Ames OBX|1" and b"\x1c" not in message


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("\x0b{head}MSA|CA|{id}\r\x1c\r", None),
        ("\x0b{head}MSA|AR|{id}|Ames\r\x1c\r", "acknowledgement code AR"),
        ("\x0b{head}MSA|AA|another\r\x1c\r", "its answer does not acknowledge this message"),
        ("\x0b{head}\x1c\r", "its answer is no HL7 acknowledgement"),
        ("\x0bAmes\x1c\r", "its answer is no HL7 acknowledgement"),
        ("\x0b{head}MSA|AA|{id}", "no acknowledgement"),
    ],
)
def test_only_a_whole_acceptance_of_this_message_counts(answer, cause):
    message = message_for(with_opacity())
    reply = answer.format(head="MSH|^~\\&|RIS||||2026||ACK|1|P|2.3\r", id=checked(message.decode())["MSH.F10"])

    def serve():
        connection, _ = server.accept()
        with connection, connection.makefile("rb") as stream:
            stream.read(len(message) + 3)
            connection.sendall(reply.encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        failures = MllpSender(Destination.hl7(f"127.0.0.1:{server.getsockname()[1]}"), None).send(
            {Kind.MESSAGE: message}
        )
    assert [failure.cause for failure in failures.values()] == ([cause] if cause else [])


lungs = st.sampled_from([0, 0.5, 1.5, 3, 4])


@given(lungs, lungs, st.none() | st.sampled_from(Direction), st.booleans())
def test_a_series_description_fits_and_leaves_out_no_lung(right, left, direction, is_correction):
    answer = StudyResult(with_opacity(right, left), change=direction and Change(direction, None, 1, 1, 1))
    document = document_for(FILM, answer)
    if is_correction:
        document = replace(document, predecessors=((document.source.StudyInstanceUID, "1.2"),))
    title = document.title(64)
    assert len(title) <= 64 and "opacity" in title and (direction or "") in title
    assert ("No lung opacity" in title) == (not right and not left)
    if right and left:
        assert ("right" in title) == ("left" in title)


def test_a_series_description_gives_no_all_clear_to_a_flagged_film():
    clear = with_opacity()
    flagged = replace(clear, scores=replace(clear.scores, decision=Decision.SUSPECTED))
    assert document_for(FILM, flagged).title(64) == "No lung opacity, but flagged (research)"
