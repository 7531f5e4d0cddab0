"""UIDs that we know again. All those of one result follow from its report's, so it can be made a second time."""

import hashlib
import secrets

from pydicom import uid

from lungate_gateway.pacs.destinations import Kind

SOP_CLASSES = {
    Kind.REPORT: uid.ComprehensiveSRStorage,
    Kind.PICTURE: uid.SecondaryCaptureImageStorage,
    Kind.OUTLINE: uid.GrayscaleSoftcopyPresentationStateStorage,
    Kind.REJECTION: uid.KeyObjectSelectionDocumentStorage,
}


def new_uid() -> str:
    return derived_uid(secrets.token_hex(16))


def derived_uid(*names: str) -> str:
    """Digits and then their digest, so that our objects are known whatever a PACS does to their tags."""
    return _signed(str(10**23 + _number(" ".join(names)) % (9 * 10**23)))


def instance_uid(report_uid: str, kind: Kind) -> str:
    return report_uid if kind is Kind.REPORT else derived_uid(report_uid, kind)


def series_uid(report_uid: str, kind: Kind) -> str:
    return derived_uid(report_uid, kind, "series")


def is_ours(instance: str) -> bool:
    return instance == _signed(instance.removeprefix("2.25.")[:24])


def _signed(digits: str) -> str:
    return f"2.25.{digits}{_number(digits) % 10**14:014}"


def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest())
