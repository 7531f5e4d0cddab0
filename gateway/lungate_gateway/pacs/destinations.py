"""Where results go, and which of their objects go there."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from lungate.channels import split_address

TITLE = r"[ -\[\]-~]{1,16}"  # an AE title
_DICOM = re.compile(rf"(?P<title>{TITLE})@(?P<address>[^\s=]+:\d{{1,5}})(?:=(?P<kinds>.*))?")


class Kind(StrEnum):
    REPORT = "report"
    PICTURE = "picture"
    OUTLINE = "outline"
    REJECTION = "rejection"  # of earlier objects
    MESSAGE = "message"
    RETRACTION = "retraction"  # of a message that went under a wrong accession number


DICOM_KINDS = (Kind.REPORT, Kind.PICTURE, Kind.OUTLINE, Kind.REJECTION)
HL7_KINDS = (Kind.RETRACTION, Kind.MESSAGE)


@dataclass(frozen=True)
class Destination:
    address: str  # HOST:PORT
    kinds: tuple[Kind, ...]
    title: str = ""  # an HL7 receiver has none

    @classmethod
    def dicom(cls, written: str) -> Self:
        """From TITLE@HOST:PORT, which may be followed by =OBJECT+OBJECT."""
        if not (match := _DICOM.fullmatch(written)):
            raise ValueError(f"{written!r} is not of the form TITLE@HOST:PORT or TITLE@HOST:PORT=OBJECT+OBJECT")
        chosen = DICOM_KINDS if match["kinds"] is None else match["kinds"].split("+")
        if unknown := [name for name in chosen if name not in DICOM_KINDS]:
            raise ValueError(f"{unknown[0]!r} is none of the objects {', '.join(DICOM_KINDS)}")
        return cls(match["address"], tuple(kind for kind in DICOM_KINDS if kind in chosen), match["title"])

    @classmethod
    def hl7(cls, address: str) -> Self:
        return cls(address, HL7_KINDS)

    @property
    def name(self) -> str:
        return f"{self.title}@{self.address}" if self.title else self.address

    @property
    def host(self) -> str:
        return split_address(self.address)[0]

    @property
    def port(self) -> int:
        return split_address(self.address)[1]
