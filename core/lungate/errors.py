"""Errors whose message is written for the user, and never holds patient data."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class LungateError(Exception):
    """Something that the user can put right. Commands print the message without a traceback."""


class ReleaseError(LungateError):
    """A release is missing, damaged or at odds with its models."""


class BackendError(LungateError):
    """The models could not be run."""


class Abandoned(LungateError):
    """The caller stopped waiting, so the work was dropped."""


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the input that it would echo."""
    findings = [(".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")) for item in error.errors()]
    return "; ".join(f"{where}: {what}" if where else what for where, what in findings)


def without_passwords(text: str) -> str:
    """Another library's message may quote a URL, with a password before its host or a signature in its query."""
    return re.sub(r"(://)(?:[^/\s]*@)?([^?\s]*)\S*", r"\1\2", text)


def without_traceback[E: Exception](error: E) -> E:
    """A copy, to keep or to raise again. The original's traceback would keep a film's file in memory."""
    return type(error)(*error.args)


def how_to_install(extra: str) -> str:
    return f"In a checkout of Lungate, run: pip install '.[{extra}]'"
