"""What a film's tags say of how and when it was made, by which one of a study's films is chosen."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Acquisition:
    """A file with no such tags counts as an original of unknown time."""

    derived: bool = False  # by its Image Type. Some devices say this of every film that they process for display.
    secondary: bool = False  # made after the examination, by its Image Type or as a Secondary Capture
    source_uids: tuple[str, ...] = ()  # the images that it was made from
    time: datetime | None = None  # the device's local time
    number: tuple[int, int] = (0, 0)  # of its series, and of the film in that series
