"""From an uploaded file to a case."""

import hashlib
import io
import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property

from PIL import Image
from pydicom import Dataset

from lungate.client import Client
from lungate.imaging.formats import is_dicom
from lungate.imaging.tags import read_tags
from lungate.pipeline.age import ages_disagree
from lungate.results.film import PictureKind, Request
from lungate.results.reasons import Refusal
from lungate.results.wording import another_patient, contradiction
from lungate_gateway.header import latest_date, read_header, time_taken
from lungate_gateway.web.case import Case, Comparison, Details
from lungate_gateway.web.forms import NOT_STATED

_SEXES = {"F": "Female", "M": "Male"}


class Submission:
    """A file, and what was typed beside it."""

    def __init__(self, file: bytes, typed: Details, nonce: str, timezone: tzinfo | None) -> None:
        self.file, self._typed, self._nonce = file, typed, nonce
        header = _header(file)
        self._tags = read_tags(header)
        self._checksum = hashlib.sha256(file).hexdigest()
        self.study = self._tags.study_uid or self._checksum
        self.dated = latest_date(header) is not None
        self.taken = time_taken(header) if self.dated else datetime.now(timezone).replace(tzinfo=None)

    @cached_property
    def code(self) -> str:
        """Of its case. A form that is sent twice gives the same code, and any change to it gives another."""
        sent = [self._nonce, self._checksum, self._typed.reference, self._typed.age, self._typed.sex]
        digits = hashlib.sha256(json.dumps(sent).encode()).hexdigest().upper()  # with no O or I to take for 0 or 1
        return f"{digits[:4]}-{digits[4:8]}-{digits[8:12]}"

    def details(self, previous: Case | None) -> Details:
        """`previous` is the last case with this reference."""
        typed, tags, found = self._typed, self._tags, []
        for age in (tags.age, tags.age_by_dates):
            if age is not None and ages_disagree([age, typed.age]):
                found.append(contradiction("age", f"{age:.3g}", str(typed.age)))
                break
        if tags.sex and typed.sex not in (NOT_STATED, _SEXES[tags.sex]):
            found.append(contradiction("sex", _SEXES[tags.sex].lower(), typed.sex.lower()))
        if previous and (detail := self.differs_from(previous)):
            found.append(another_patient(detail))
        return replace(typed, patient_id=tags.patient, contradictions=tuple(found))

    def differs_from(self, previous: Case) -> str | None:
        """The detail by which that case seems to be someone else's. One slip in a record number gives another's."""
        typed, before = self._typed, previous.details
        if self._tags.patient and before.patient_id and self._tags.patient != before.patient_id:
            return "patient ID in its file"
        if NOT_STATED not in (typed.sex, before.sex) and typed.sex != before.sex:
            return "sex"
        years_since = (self.taken - previous.taken) / timedelta(days=365.25)
        return "age" if ages_disagree([typed.age, before.age + years_since]) else None


def screen(submission: Submission, previous: Case | None, client: Client, timeout: float) -> Case:
    """The case is not yet stored, and its result may be a refusal. Raises `GatewayError`."""
    details, comparison = submission.details(previous), None
    request = Request(submission.file, age=details.age, pictures=(PictureKind.OVERLAY, PictureKind.PREVIEW))
    if previous and not submission.differs_from(previous):
        answer = client.screen_study([request], previous=previous.result, timeout=timeout)
        result = answer.result
        if answer.change:
            comparison = Comparison(previous.code, previous.taken, answer.change)
    else:
        result = client.screen(request, timeout=timeout)
    return Case(
        code=submission.code,
        created=datetime.now(UTC),
        details=details,
        study=submission.study,
        taken=submission.taken,
        dated=submission.dated,
        result=result,
        comparison=comparison,
    )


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
