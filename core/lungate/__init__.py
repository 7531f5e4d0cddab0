"""Lungate screens chest radiographs. It is research software, not a medical device."""

from lungate.errors import LungateError
from lungate.results.film import PictureKind, Request, Result
from lungate.results.study import StudyResult
from lungate.screener import Screener

__all__ = ["LungateError", "PictureKind", "Request", "Result", "Screener", "StudyResult"]
