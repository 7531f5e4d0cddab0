"""A film that has been found and not yet read. It is small, so that it can be stored, or sent to another machine."""

import hashlib
import json
import os
from typing import NamedTuple, Self

from lungate.results.reasons import Reason, Refusal


class Member(NamedTuple):
    """What a zip's directory says of one file. With this, the file can be read without that directory."""

    offset: int
    method: int
    packed_size: int
    size: int
    crc: int


class Entry(NamedTuple):
    file: str  # the name that users see. A zip counts as a folder in it.
    url: str  # the path or URL of the film, or of the outermost zip around it
    version: str = ""  # changes when the file does
    members: tuple[Member, ...] = ()  # the way down to the film, through a zip and any zips inside that
    age: float | None = None
    problem: tuple[str, str] | None = None  # a reason's code and words, if listing showed that it cannot be read

    def refused(self, refusal: Refusal) -> Self:
        return self._replace(problem=(refusal.reason.value, refusal.words))

    def check(self) -> None:
        if self.problem:
            raise Refusal(Reason(self.problem[0]), self.problem[1])

    @property
    def input_digest(self) -> str:
        """A row still holds for as long as this stays the same."""
        return short_digest(self.version, self.age, self.problem)

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> Self:
        file, url, version, members, age, problem = json.loads(text)
        return cls(file, url, version, tuple(Member(*member) for member in members), age, problem and tuple(problem))


def as_text(name: str) -> str:
    """A file's name may hold bytes that are no UTF-8, which a table cannot store."""
    return os.fsencode(name).decode(errors="backslashreplace")


def short_digest(*parts: object) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return "x" + hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:15]
