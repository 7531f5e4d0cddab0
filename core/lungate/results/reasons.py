"""Why a film gets no score."""

from enum import StrEnum


class Outcome(StrEnum):
    SCREENED = "screened"
    NOT_SCREENED = "not_screened"
    ERROR = "error"


class Reason(StrEnum):
    # The file cannot be read.
    UNREADABLE_FILE = "unreadable_file"
    UNSUPPORTED_FORMAT = "unsupported_format"
    TOO_LARGE = "too_large"
    TRUNCATED = "truncated"
    CORRUPT = "corrupt"
    DECODER_FAILED = "decoder_failed"
    BAD_REQUEST = "bad_request"
    # The file can be read, but is no frontal chest film.
    NOT_AN_IMAGE = "not_an_image"
    OTHER_MODALITY = "other_modality"
    FOR_PROCESSING = "for_processing"
    MANY_FRAMES = "many_frames"
    OTHER_BODY_PART = "other_body_part"
    NOT_FRONTAL = "not_frontal"
    TOO_SMALL = "too_small"
    BLANK = "blank"
    NOT_A_CHEST = "not_a_chest"
    NO_LUNGS = "no_lungs"
    QUALITY_CONTROL = "quality_control"
    COLOUR_CAPTURE = "colour_capture"
    PARTIAL_CHEST = "partial_chest"
    SEVERAL_FILMS = "several_films"

    @property
    def outcome(self) -> Outcome:
        return Outcome.ERROR if self in _UNREADABLE else Outcome.NOT_SCREENED


_UNREADABLE = {
    Reason.UNREADABLE_FILE,
    Reason.UNSUPPORTED_FORMAT,
    Reason.TOO_LARGE,
    Reason.TRUNCATED,
    Reason.CORRUPT,
    Reason.DECODER_FAILED,
    Reason.BAD_REQUEST,
}


class Refusal(Exception):
    """One film gets no score. `words` go to the caller, so they never quote the file's free text."""

    def __init__(self, reason: Reason, words: str, instance_uid: str = "", study_uid: str = "") -> None:
        super().__init__(reason, words, instance_uid, study_uid)
        self.reason = reason
        self.words = words
        self.instance_uid = instance_uid
        self.study_uid = study_uid

    def __str__(self) -> str:
        return self.words


def cut_short() -> Refusal:
    return Refusal(Reason.TRUNCATED, "the file is cut short: part of the picture is missing")
