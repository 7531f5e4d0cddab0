"""The films of an archive, without labels, for rows that name a study or a patient to be joined to."""

from collections.abc import Sequence
from contextlib import closing
from datetime import date
from pathlib import Path

from lungate.archives.entries import Entry
from lungate.archives.headers import header_cells, silence_pydicom
from lungate.archives.listing import Listing
from lungate.archives.reading import Reader
from lungate.machine import cores
from lungate.parallel import in_order
from lungate.progress import track
from lungate.results.reasons import Refusal
from lungate.tables.cells import plain_id
from lungate.tables.manifest import SUFFIXES
from lungate.tables.options import TableOptions
from lungate.tables.problems import DataError, naming
from lungate.tables.table import Table, read_table
from lungate_training.data.account import Account
from lungate_training.data.parsing import Parser
from lungate_training.data.row import Names, Row


def open_film_table(origin: Path, reading: TableOptions, by: Sequence[str]) -> Table | None:
    """None if `origin` holds the films themselves."""
    if origin.is_dir() or origin.suffix.lower() not in SUFFIXES:
        return None
    with naming(origin):
        return read_table(origin.read_bytes(), reading, [["path"]], others=lambda _: by)


def films_in_table(origin: Path, table: Table, by: Sequence[str], *, needs_date: bool) -> list[Row]:
    """Each has its whole path as `names.file`. Whether a file is there is not yet known."""
    parser, problems = Parser(table, origin.parent, None, by=by, needs_date=needs_date), list[str]()
    rows = parser.rows(Account(), problems)
    if problems:
        raise DataError(origin, problems)
    return [parser.with_whole_path(row) for row in rows.values()]


def films_by_headers(origin: Path) -> list[Row]:
    """Of a folder, a zip or a DICOMDIR. A file with no DICOM header names no study, so no row will match it."""

    def describe(entry: Entry) -> Row:
        try:
            cells = header_cells(reader.read(entry), identifiers=True)
        except Refusal:
            cells = {}
        uids = cells.get("instance_uid", ""), cells.get("study_uid", "")
        return Row(
            where=entry.file,
            path=Path(),
            label="",
            patient=plain_id(cells.get("patient_id", "")),
            names=Names(entry.file, *uids, plain_id(cells.get("accession_number", ""))),
            date=date.fromisoformat(cells["study_date"]) if cells.get("study_date") else None,
        )

    silence_pydicom()
    entries = list(Listing().entries(str(origin)))
    with closing(Reader()) as reader:
        return list(track(in_order(describe, entries, cores()), "Reading headers", len(entries)))
