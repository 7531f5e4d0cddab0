"""A CSV file, a workbook or a Parquet file, as lines of text cells."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from sys import intern

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .ods files start, and .xls files
_DELIMITERS = ",;\t|"
_EXACT = 1e15  # a workbook keeps only 15 digits of a number

Lines = Iterator[tuple[int, list[str]]]  # each with the number that an editor or a spreadsheet shows


class TableError(ValueError):
    """The file cannot be used. The message says why, and neither names the file nor quotes its rows."""


@dataclass(frozen=True)
class Sheet:
    name: str  # empty, except in a workbook
    lines: Lines


def sheets_in(content: bytes) -> list[Sheet]:
    """Each place where the table may be: a workbook's sheets, or a text as each delimiter would split it."""
    if content.startswith(b"PAR1"):
        return [Sheet("", _parquet_lines(content))]
    if content.startswith(_WORKBOOKS):
        return _workbook_sheets(content)
    from bs4.dammit import UnicodeDammit  # unlike the statistical detectors, it never misreads sound UTF-8

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return [Sheet("", _text_lines(text, delimiter)) for delimiter in _DELIMITERS]


def _text_lines(text: str, delimiter: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    last = 0
    try:
        for cells in reader:
            yield last + 1, [intern(cell.strip()) for cell in cells]  # most cells repeat, so this saves much memory
            last = reader.line_num
    except csv.Error as error:
        raise TableError(f"line {last + 1} is not CSV text: {error}") from error


def _workbook_sheets(content: bytes) -> list[Sheet]:
    from python_calamine import (
        CalamineError,
        CalamineWorkbook,
        MergedCellsNotSupported,
        SheetTypeEnum,
        SheetVisibleEnum,
    )

    def lines(name: str) -> Lines:
        try:
            try:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
                merged = sheet.merged_cell_ranges
            except MergedCellsNotSupported:  # in an .ods file
                sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
            rows = sheet.to_python(skip_empty_area=False)
        except CalamineError as error:
            raise TableError(f"the sheet {name!r} is damaged") from error
        # A cell that is merged down several rows, such as a patient's id beside their films, speaks for them all.
        for (top, left), (bottom, _) in merged:
            for row in rows[top + 1 : bottom + 1]:
                if left < len(row):
                    row[left] = rows[top][left]
        for number, values in enumerate(rows, 1):
            yield number, [_text(value) for value in values]

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError as error:
        raise TableError("it is no workbook, or it is damaged or locked with a password") from error
    return [
        Sheet(sheet.name, lines(sheet.name))
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def _parquet_lines(content: bytes) -> Lines:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        yield 1, file.schema_arrow.names
        numbers = count(2)  # as they would be in a CSV file
        for batch in file.iter_batches(4096):
            for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield next(numbers), [_text(value) for value in values]
    except (pyarrow.ArrowException, OSError) as error:
        raise TableError("it is a damaged Parquet file") from error


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        if not value.is_integer():
            return repr(value)  # few of these repeat
        return str(int(value)) if abs(value) < _EXACT else f"{value:E}"
    return intern(str(value).strip())
