"""What a table says of one film."""

import datetime
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lungate.archives.entries import Entry
from lungate.pipeline.lungs import MASK_STYLES
from lungate_training.data.opacity import OpacityLabels

SPLITS = ("train", "validation", "test")
ADULT_AGE = 18
LOCAL = "local"  # the source of a film that names none
GROUPINGS = ("source", "view", "sex", "age_group")  # that figures are always given by
PERIODS = ("month", "quarter", "year")  # that they can be given by, from the film's date
SCANNER = "scanner"  # and this, from its DICOM header


class Names(NamedTuple):
    """How a row names its film or its study. Any may be empty."""

    file: str = ""  # a path or a URL
    instance_uid: str = ""
    study_uid: str = ""
    accession: str = ""


@dataclass(frozen=True)
class Row:
    where: str  # how a message points at it
    path: Path  # an empty one until the film's file has been found
    label: str
    patient: str = ""
    source: str = LOCAL
    view: str = ""
    sex: str = ""
    age: float | None = None
    child: bool = False
    mask: Path | None = None
    mask_style: str = MASK_STYLES[0]
    split: str = ""
    findings: dict[str, bool] = field(default_factory=dict, hash=False)  # those that are known
    opacity: OpacityLabels = field(default_factory=OpacityLabels)
    names: Names = field(default_factory=Names)
    date: datetime.date | None = None
    born: datetime.date | None = None  # only while the age waits for the film's date
    columns: dict[str, str] = field(default_factory=dict, hash=False)  # the cells that figures are grouped by
    study: str = ""  # the same for all the films that were found as one study's, and empty for any other
    listed: Entry | None = None  # how to read a film that lies in a zip or in a store

    @property
    def file(self) -> str:
        """Where a person finds the film. It is empty for a score that came with no file's name."""
        if self.listed:
            return self.listed.file
        return str(self.path.absolute()) if self.path.name else self.names.file

    @property
    def group(self) -> str:
        """Films of one group are not independent."""
        return self.patient or self.names.study_uid or self.names.accession or self.names.file or self.where


def patient_key(patient: str) -> str:
    """The same however a spreadsheet has spelt the id. They drop leading zeros."""
    return patient.casefold().lstrip("0") or "0"
