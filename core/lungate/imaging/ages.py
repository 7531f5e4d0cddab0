"""Ages and dates as devices and clerks write them, which is often not as DICOM prescribes."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from lungate.limits import MAX_AGE

_DAY = 1 / 365.25
# Without accents. A lone J or G is left out: it means years in one language and days in another.
_UNITS = {
    1.0: "Y YR YRS YEAR YEARS YO A AN ANS ANO ANOS ANNO ANNI ANI JAHR JAHRE JAAR AR LAT LATA ROK ROKY LET YAS "
    "Г Л ГОД ГОДА ЛЕТ 岁 歲 歳 才 세 살",
    1 / 12: "M MO MOS MON MTH MTHS MONTH MONTHS MOIS MES MESE MESES MESI MONAT MONATE MAAND MAANDEN MND AY "
    "МЕС МЕСЯЦ МЕСЯЦА МЕСЯЦЕВ 月 个月 個月 ヶ月 か月 개월",  # noqa: RUF001
    7 * _DAY: "W WK WKS WEEK WEEKS SEM SEMAINE SEMAINES SEMANA SEMANAS SETTIMANE WOCHE WOCHEN WEKEN НЕД 周 週 주",
    _DAY: "D DAY DAYS JOUR JOURS DIA DIAS GG GIORNO GIORNI TAG TAGE DAG DAGEN DNI ДН ДЕНЬ ДНЯ ДНЕЙ 天 日 일",
    _DAY / 24: "H HR HRS HOUR HOURS",
}
_WITHHELD = re.compile(r"[-?*#/. ]*|Y|X+|N/?A|NONE|NULL|UNK(NOWN)?|ANON\w*|REMOVED|REDACTED|0+ ?Y?")
_FILLERS = re.compile(r"\b(AGED?|OLD|AND|ALT|UND|ET)\b|^[>≥]=?|\+|/O\b|\.O\b")
_NUMBER_AND_UNIT = re.compile(r"(\d+(?:[.,]\d+)?) *([^\W\d_]*)[ .,]*")

# Software writes its own first day, such as 1900-01-01 or 1970-01-01, where it has no date.
_FIRST_BIRTH = date(1901, 1, 2)
_FIRST_FILM = date(1970, 1, 2)
_NO_DATE = re.compile(r"0+|1{8}|9999\d*|00010101|01010001|17530101|1900")
_ADULT = 18


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.upper())
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).strip()


_YEARS_PER_UNIT = {_plain(unit): years for years, units in _UNITS.items() for unit in units.split()}


def parse_age(text: str) -> float | None:
    """In years, or None for an age that is empty or withheld. Raises `ValueError` for one that cannot be read."""
    text = _plain(text)
    if _WITHHELD.fullmatch(text):
        return None
    text = _FILLERS.sub("", text).strip()
    parts = _NUMBER_AND_UNIT.findall(text)
    if not parts or _NUMBER_AND_UNIT.sub("", text):
        raise ValueError("not an age")
    if len(parts) == 1 and not parts[0][1]:
        parts = [(parts[0][0], "Y")]
    years, larger_unit = 0.0, float("inf")
    for number, unit in parts:
        if unit not in _YEARS_PER_UNIT or _YEARS_PER_UNIT[unit] >= larger_unit:
            raise ValueError("not an age")
        larger_unit = _YEARS_PER_UNIT[unit]
        years += float(number.replace(",", ".")) * larger_unit
    if years > MAX_AGE:
        raise ValueError("not an age")
    return years


def ages_by_dates(birth_date: str, film_dates: Sequence[str]) -> list[float]:
    """The patient's age on each of the film's dates that is real. Raises `ValueError` if the birth date is no use."""
    born = _parse_date(birth_date, _FIRST_BIRTH)
    if born is None:
        return []
    days = []
    for text in film_dates:
        with suppress(ValueError):
            if day := _parse_date(text, _FIRST_FILM):
                days.append(day)
    if ages := [_age_on(day, born) for day in days if day >= born]:
        return ages
    # The film is no newer than today, so a patient who is still a child was one then.
    if 0 <= (age_today := _age_on(date.today(), born)) < _ADULT:
        return [age_today]
    if days or age_today < 0:
        raise ValueError("born after the film was taken")
    return []


def _age_on(day: date, born: date) -> float:
    """In whole years, as people count them, but for an infant."""
    years = day.year - born.year
    if (day.month, day.day) < (born.month, born.day):
        years -= 1
    return float(years) if years > 0 else (day - born).days * _DAY


def _parse_date(text: str, earliest: date) -> date | None:
    """None for a date that is empty or a placeholder. Raises `ValueError` for one that cannot be read."""
    digits = "".join(number.zfill(2) for number in re.findall(r"\d+", text))[:8]
    if _WITHHELD.fullmatch(_plain(text)) or _NO_DATE.fullmatch(digits):
        return None
    if len(digits) not in (4, 8):
        raise ValueError("not a date")
    readings = [
        (digits[:4], digits[4:6], digits[6:]),
        (digits[4:], digits[2:4], digits[:2]),  # no month is 19 or 20, so a year at the end cannot be mistaken
        (digits[4:], digits[:2], digits[2:4]),
        (digits[:4], "07", "01"),  # with an impossible or withheld day, the year still tells the age
    ]
    for year, month, day in readings:
        if year[:2] in ("18", "19", "20"):
            with suppress(ValueError):
                found = date(int(year), int(month), int(day))
                return found if found >= earliest else None
    raise ValueError("not a date")
