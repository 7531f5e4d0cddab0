"""ScreenStudy, through a real gateway and in the caller's process."""

import asyncio
from dataclasses import replace

import grpc
import numpy as np
import pytest
from pydicom import uid

from lungate import Screener
from lungate.client import AsyncClient, Request
from lungate.limits import MAX_STUDY_FILMS
from lungate.v1 import screening_pb2 as pb
from lungate.v1.screening_pb2_grpc import ScreeningServiceStub
from tests.kit import forms


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """An exposure, its repeat, a copy of that, a blank picture and a missing file."""
    pixels, tags = forms.sample((300, 300)), {"StudyInstanceUID": uid.generate_uid()}
    return [
        forms.dicom(pixels, AcquisitionTime="0900", **tags),
        Request(forms.dicom(pixels, AcquisitionTime="0904", **tags), id="repeat"),
        forms.dicom(pixels, AcquisitionTime="0905", ImageType=["DERIVED", "SECONDARY"], **tags),
        forms.dicom(np.zeros_like(pixels), **tags),
        tmp_path_factory.mktemp("study") / "missing.dcm",
    ]


def test_a_study_is_answered_once_and_alike_by_every_interface(study, film, client, gateway):
    answer = client.screen_study(study, previous=film, pictures=["overlay"])
    assert (answer.index, answer.choice, answer.result.id) == (1, "latest", "repeat")
    assert list(answer.result.pictures) == ["overlay"]
    assert [(each.index, each.omission, each.reason_code) for each in answer.passed_over] == [
        (0, "repeated", None),
        (2, "derived", None),
        (3, "not_screened", "blank"),
        (4, "not_screened", "unreadable_file"),
    ]
    if "lung_opacity.extent_noise" in client.describe().quality:
        assert answer.change.direction == "unchanged"
    else:
        assert answer.change.reason_code in ("no_extent", "no_noise")
    assert f"{answer.request_id}-2" in {line["request_id"] for line in gateway.lines("audit")}

    async def awaited():
        async with AsyncClient(gateway.address) as other:
            return await other.screen_study(study, previous=client.screen(film))

    with Screener(workers=1) as screener:
        others = [screener.screen_study(study, previous=film), asyncio.run(awaited())]
    for other in others:
        assert (other.summary, other.index, other.passed_over) == (answer.summary, 1, answer.passed_over)
        assert replace(other.change, difference=None) == replace(answer.change, difference=None)


def test_a_bad_study_is_refused_with_its_cause(study, film, client):
    answers = {
        "at least one film": client.screen_study([]),
        "different Study Instance UIDs": client.screen_study([study[0], film]),
        "the age must be": client.screen_study([film], age=400),
        f"at most {MAX_STUDY_FILMS} films": client.screen_study([b""] * (MAX_STUDY_FILMS + 1)),
    }
    for cause, answer in answers.items():
        assert answer.result.reason_code == "bad_request" and cause in answer.result.reason
    assert client.screen_study([b""] * MAX_STUDY_FILMS, previous=b"").result.reason_code != "bad_request"
    assert client.screen_study(study[4:]).result.reason_code == "unreadable_file"
    for mistake in (film, [film, 7]):
        with pytest.raises(TypeError):
            client.screen_study(mistake)


def test_a_study_has_one_previous_study(film, gateway):
    previous = pb.ScreenStudyRequest(previous_film=pb.ScreenRequest(image=film))
    with grpc.insecure_channel(gateway.address) as channel, pytest.raises(grpc.RpcError) as error:
        ScreeningServiceStub(channel).ScreenStudy(iter([previous, previous]), timeout=60)
    assert error.value.code() is grpc.StatusCode.INVALID_ARGUMENT and "at most one previous" in error.value.details()
