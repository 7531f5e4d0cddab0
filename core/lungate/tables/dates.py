"""Dates, which can be read only a table at a time: 01/02/2024 needs another cell to show whether the day is first."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from unicodedata import normalize

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = r"(?:,?[ T_]\d\d?[:.h]?\d\d.*)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}")
_COMPACT = re.compile(rf"((?:19|20)\d\d)(\d\d)(\d\d)(?:\d{{4,6}})?(?:\.\d+)?{_TIME}")  # as DICOM and HL7 write it
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_DAY_AND_NAME = re.compile(rf"(?P<day>\d\d?)[-. ]*(?P<month>[A-Za-z]{{3,9}})[-., ]*(?P<year>\d{{4}}|\d\d){_TIME}")
_NAME_AND_DAY = re.compile(rf"(?P<month>[A-Za-z]{{3,9}})\.? (?P<day>\d\d?),? (?P<year>\d{{4}}){_TIME}")
_SERIAL = re.compile(r"([1-6]\d{4}|[3-9]\d{3})(?:[.,]\d+)?")  # a date that has lost its format. Less may be a year
_SERIAL_ZERO = date(1899, 12, 30)
_ADVICE = "write dates with the year first, as 2026-03-31, or give their form, as --date-format %d/%m/%Y"


class Dates:
    """Reads any of `cells`. Its errors quote none, since a date may identify a patient."""

    def __init__(self, cells: Iterable[str], date_format: str | None) -> None:
        self._format = date_format
        self._read: dict[str, date] = {}
        found = [match for cell in set(cells) if (match := _YEAR_LAST.fullmatch(normalize("NFKC", cell)))]
        day_first = any(int(match[1]) > 12 for match in found)
        month_first = any(int(match[3]) > 12 for match in found)
        if not month_first and all(match[2] == "." for match in found):  # nobody puts the month first with dots
            day_first = True
        self._day_first = None if day_first == month_first else day_first

    def read(self, cell: str) -> date:
        if cell not in self._read:
            self._read[cell] = self._parse(normalize("NFKC", cell))
        return self._read[cell]

    def _parse(self, text: str) -> date:
        if self._format:
            for written in (text, text.split()[0]):  # the form need not spell out a time
                with suppress(ValueError):
                    day = datetime.strptime(written, self._format).date()
                    return day.replace(year=_full_year(f"{day:%y}")) if "%y" in self._format else day
        if serial := _SERIAL.fullmatch(text):
            return _SERIAL_ZERO + timedelta(int(serial[1]))
        parts = self._parts(text)
        with suppress(ValueError):
            if parts:
                return date(*parts)
        raise ValueError(f"is not of the form {self._format}" if self._format else f"cannot be read: {_ADVICE}")

    def _parts(self, text: str) -> tuple[int, int, int] | None:
        if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
            return int(match[1]), int(match[2]), int(match[3])
        match = _DAY_AND_NAME.fullmatch(text) or _NAME_AND_DAY.fullmatch(text)
        if match and (month := match["month"][:3].lower()) in _MONTHS:
            return _full_year(match["year"]), _MONTHS.index(month) + 1, int(match["day"])
        if self._format or not (match := _YEAR_LAST.fullmatch(text)):
            return None
        first, second, year = int(match[1]), int(match[3]), _full_year(match[4])
        if self._day_first is None and first != second:
            raise ValueError(f"may have the day or the month first: {_ADVICE}")
        return (year, second, first) if self._day_first else (year, first, second)


def looks_like_a_date(cell: str) -> bool:
    """Tells a birth date from an age."""
    forms = _YEAR_FIRST, _COMPACT, _YEAR_LAST, _NAME_AND_DAY
    named = _DAY_AND_NAME.fullmatch(cell)
    return any(form.fullmatch(cell) for form in forms) or bool(named and named["month"][:3].lower() in _MONTHS)


def _full_year(digits: str) -> int:
    """Of two digits, the latest year that is not in the future."""
    if len(digits) == 4:
        return int(digits)
    this_year = date.today().year
    return this_year - (this_year - int(digits)) % 100
