"""A table of results as a Parquet or a CSV file, written and read back a part at a time."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import islice
from typing import BinaryIO

import pyarrow as pa
from pyarrow import csv, parquet

from lungate.archives.rows import Row

_TYPES = {str: pa.string(), float: pa.float64(), bool: pa.bool_(), date: pa.date32()}
_ROWS_AT_ONCE = 2000
_ROWS_IN_A_GROUP = 16_000
_UTF8_MARK = "\ufeff".encode()  # without it, Excel reads the file in the machine's old code page
# Where a spreadsheet may begin a cell. In much of Europe it splits lines at semicolons, and ignores these quotes.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"(?='*[ \"]*[=+\-@])"


def write(file: BinaryIO, suffix: str, columns: dict[str, type], rows: Iterable[Row]) -> None:
    schema = _schema(columns)
    if suffix == ".csv":
        file.write(_UTF8_MARK)
        with csv.CSVWriter(file, schema) as writer:
            for batch in _batches(map(_escaped, rows), schema):
                writer.write_batch(batch)
        return
    batches = _batches(rows, schema)
    with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        while group := list(islice(batches, _ROWS_IN_A_GROUP // _ROWS_AT_ONCE)):
            writer.write_table(pa.Table.from_batches(group))


def read(file: BinaryIO, suffix: str, columns: dict[str, type]) -> tuple[list[str], Iterator[Row]]:
    """The file's own columns, and its rows. Both raise `ValueError` if it is no such table."""
    if suffix == ".csv":
        types = csv.ConvertOptions(column_types=_schema(columns), null_values=[""], strings_can_be_null=True)
        reader = csv.open_csv(file, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=types)
        return reader.schema.names, map(_unescaped, _rows(reader))
    table = parquet.ParquetFile(file, pre_buffer=False)
    return table.schema_arrow.names, _rows(table.iter_batches(_ROWS_AT_ONCE))


def _schema(columns: dict[str, type]) -> pa.Schema:
    return pa.schema({name: _TYPES[kind] for name, kind in columns.items()})


def _dates_as_text(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_type(pa.string()) if field.type == pa.date32() else field for field in schema)


def _batches(rows: Iterable[Row], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    remaining = iter(rows)
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        yield pa.RecordBatch.from_pylist(some, _dates_as_text(schema)).cast(schema)


def _rows(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    for batch in batches:
        for row in batch.cast(_dates_as_text(batch.schema)).to_pylist():
            yield {column: cell for column, cell in row.items() if cell is not None}


def _escaped(row: Row) -> Row:
    """An apostrophe keeps a spreadsheet from running a file's name or a tag as a formula."""
    return _replaced(row, re.compile(_CELL_START + _FORMULA), r"\1'")


def _unescaped(row: Row) -> Row:
    return _replaced(row, re.compile(_CELL_START + "'" + _FORMULA), r"\1")


def _replaced(row: Row, pattern: re.Pattern[str], new: str) -> Row:
    return {column: pattern.sub(new, cell) if isinstance(cell, str) else cell for column, cell in row.items()}
