"""From an uploaded file to a case."""

import hashlib
import io
import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from PIL import Image
from pydicom import Dataset

from lungate.client import Client
from lungate.imaging.formats import is_dicom
from lungate.imaging.tags import read_tags
from lungate.pipeline.age import ages_disagree
from lungate.results.film import PictureKind, Request
from lungate.results.reasons import Refusal
from lungate.results.wording import contradiction
from lungate_gateway.header import latest_date, read_header, time_taken
from lungate_gateway.web.accounts import Account
from lungate_gateway.web.case import Case, Comparison, Details
from lungate_gateway.web.cases import Cases
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.forms import NOT_STATED

_SEXES = {"F": "Female", "M": "Male"}


class Submission:
    """A file, and what was typed beside it."""

    def __init__(self, file: bytes, typed: Details, nonce: str) -> None:
        self.file, self._typed, self._nonce = file, typed, nonce
        self.header = _header(file)
        self._tags = read_tags(self.header)
        self._checksum = hashlib.sha256(file).hexdigest()

    @cached_property
    def code(self) -> str:
        """Of its case. A form that is sent twice gives the same code, and any change to it gives another."""
        sent = [self._nonce, self._checksum, self._typed.reference, self._typed.age, self._typed.sex]
        digits = hashlib.sha256(json.dumps(sent).encode()).hexdigest().upper()  # with no O or I to take for 0 or 1
        return f"{digits[:4]}-{digits[4:8]}-{digits[8:12]}"

    @property
    def study(self) -> str:
        return self._tags.study_uid or self._checksum

    @cached_property
    def details(self) -> Details:
        typed, tags, found = self._typed, self._tags, []
        for age in (tags.age, tags.age_by_dates):
            if age is not None and ages_disagree([age, typed.age]):
                found.append(contradiction("age", f"{age:.3g}", str(typed.age)))
                break
        if tags.sex and typed.sex not in (NOT_STATED, _SEXES[tags.sex]):
            found.append(contradiction("sex", _SEXES[tags.sex].lower(), typed.sex.lower()))
        return replace(typed, contradictions=tuple(found))


def screen(submission: Submission, owner: Account, cases: Cases, client: Client, settings: WebSettings) -> Case:
    """The case is not yet stored, and its result may be a refusal. Raises `GatewayError`."""
    now, details = datetime.now(UTC), submission.details
    dated = latest_date(submission.header) is not None
    taken = time_taken(submission.header) if dated else now.astimezone(settings.timezone).replace(tzinfo=None)
    request = Request(submission.file, age=details.age, pictures=(PictureKind.OVERLAY, PictureKind.PREVIEW))
    if previous := cases.previous(owner, details.reference, submission.study, taken):
        answer = client.screen_study([request], previous=previous.result, timeout=settings.timeout_seconds)
        result = answer.result
        comparison = Comparison(previous.code, previous.taken, answer.change) if answer.change else None
    else:
        result, comparison = client.screen(request, timeout=settings.timeout_seconds), None
    return Case(submission.code, now, details, submission.study, taken, dated, result, comparison=comparison)


def as_jpeg(png: bytes) -> bytes:
    """It is several times smaller. The colours keep their full resolution, or thin outlines would fade."""
    Image.open(io.BytesIO(png)).save(jpeg := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return jpeg.getvalue()


def _header(file: bytes) -> Dataset:
    """It is empty for a picture. If the file is damaged, the gateway will say so."""
    if is_dicom(file):
        with suppress(Refusal):
            return read_header(file)
    return Dataset()
