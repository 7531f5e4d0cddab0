"""What is known of a film as it arrives, and whether an earlier film was the same one."""

import json
import sqlite3
from dataclasses import dataclass
from datetime import datetime

from lungate.results.acquisition import Acquisition
from lungate.results.reasons import Refusal

_TRANSCODING_ERROR = 6  # grey levels, in the thumbnail


@dataclass(frozen=True)
class Pixels:
    digest: str  # of the pixel data as it was sent
    syntax: str = ""
    thumbnail: bytes = b""  # 16 x 16 grey levels, to know the same pixels once a PACS has transcoded them
    refusal: Refusal | None = None  # if the film could not be decoded, and so waits only for its report

    def match(self, film: sqlite3.Row) -> bool:
        if self.syntax == film["syntax"] or not self.thumbnail or not film["thumbnail"]:
            return self.digest == film["pixel_digest"]
        pairs = zip(self.thumbnail, film["thumbnail"], strict=True)
        return all(abs(ours - theirs) <= _TRANSCODING_ERROR for ours, theirs in pairs)


@dataclass(frozen=True)
class Arrival:
    """The rows that its methods take are those of `films`, with their study's `study_uid` and `patient_id`."""

    instance_uid: str
    study_uid: str
    patient_id: str
    accession: str | None
    identity_digest: str  # of the UIDs, and of every tag whose correction calls for a new result
    format_2_digest: str  # what earlier formats of the queue kept in its place
    anonymised: bool
    acquisition: Acquisition
    pixels: Pixels
    caller: str = ""

    def repeats(self, film: sqlite3.Row) -> bool:
        same_tags = film["identity_digest"] in (self.identity_digest, self.format_2_digest)
        return same_tags and self.pixels.match(film)

    def is_version_of(self, film: sqlite3.Row) -> bool:
        """Whether both stand for one exposure. A PACS may give a film new UIDs when it corrects its tags."""
        if film["anonymised"] is not None and film["anonymised"] != self.anonymised:
            return False  # a copy for teaching or research says nothing about the patient
        same_instance, same_study = self.instance_uid == film["instance_uid"], self.study_uid == film["study_uid"]
        if same_instance:
            return same_study or self.pixels.match(film)
        if not self.pixels.thumbnail or film["acquisition"] != acquisition_to_json(self.acquisition):
            return False
        return (same_study or self.acquisition.time is not None) and self.pixels.match(film)

    def overwrites(self, film: sqlite3.Row) -> bool:
        """Whether its sender can hold only one of the two, so that this is the later whatever came before."""
        ours = self.instance_uid, self.study_uid, self.patient_id, self.caller
        return ours == (film["instance_uid"], film["study_uid"], film["patient_id"], film["caller"])


def acquisition_to_json(acquisition: Acquisition) -> str:
    return json.dumps(vars(acquisition), default=datetime.isoformat)


def acquisition_from_json(stored: str) -> Acquisition:
    fields = json.loads(stored)
    time = datetime.fromisoformat(fields["time"]) if fields["time"] else None
    return Acquisition(fields["derived"], fields["secondary"], tuple(fields["source_uids"]), time, (*fields["number"],))
