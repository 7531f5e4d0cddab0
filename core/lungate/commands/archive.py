"""`lungate screen --out`: from sources to a table, going on from wherever an earlier run stopped."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from lungate.archives import stores
from lungate.archives.entries import Entry
from lungate.archives.headers import silence_pydicom
from lungate.archives.listing import Listing
from lungate.archives.rows import Layout, Row
from lungate.archives.table import OpenTable, open_table, work_folder
from lungate.errors import LungateError
from lungate.progress import track
from lungate.results import wording
from lungate.tables.options import TableOptions

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REPORTS = 60


def screen_to_table(
    sources: Sequence[str],
    age: float | None,
    reading: TableOptions,
    out: Path,
    layout: Layout,
    screen_all: Callable[[Iterable[Entry]], Generator[Row]],
) -> bool:
    """Returns whether every file could be read."""
    silence_pydicom()
    sources = [stores.absolute(source) for source in sources]  # so that a film has one name, from whichever folder
    own_files = stores.absolute(str(work_folder(out))) + "/"
    listing = Listing(age, reading, is_output=lambda file: file.startswith(own_files))
    with open_table(out, layout) as table:
        total = table.journal.list_entries(_entries(listing, sources))
        for source in sources:
            table.journal.forget_errors_in(stores.public_name(source))
        done = total - table.journal.count_pending()
        _report_listing(total, done, listing.passed_over)
        with closing(screen_all(table.journal.pending())) as rows:
            _add_all(table, rows, done, total)
        table.write()
        _report_table(out, table.journal.outcomes(), table.journal.count_unlisted())
        return not table.journal.count_listed_errors()


def _entries(listing: Listing, sources: Sequence[str]) -> Iterator[Entry]:
    """A source that is missing or empty is more likely a slip of the keyboard than a film with a fault."""
    for source in sources:
        name, found = stores.public_name(source), 0
        for entry in listing.entries(source):
            if entry.problem and entry.file == name:
                complaint = f"{name} cannot be screened, because {entry.problem[1]}"
                if not entry.version:
                    raise LungateError(complaint)
                log.warning(f"{complaint}.")
            found += 1
            yield entry
        if not found:
            raise LungateError(f"there are no films in {name}")


def _add_all(table: OpenTable, rows: Iterable[Row], done: int, total: int) -> None:
    reported, done_then = time.monotonic(), done
    try:
        for row in track(rows, "Screening", total, done=done):
            table.add(row)
            done += 1
            if (seconds := time.monotonic() - reported) > _SECONDS_BETWEEN_REPORTS:  # for a log, which shows no bar
                log.info(f"{done:,} of {total:,} files are done, at {(done - done_then) / seconds:.0f} a second.")
                reported, done_then = time.monotonic(), done
    except LungateError, KeyboardInterrupt:
        log.info(f"Stopped with {done:,} of {total:,} files done. Run the same command again to go on.")
        raise


def _report_listing(total: int, done: int, passed_over: Counter[str]) -> None:
    log.info(f"Files to screen: {total - done:,}" + (f", besides {done:,} that are done." if done else "."))
    if passed_over:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in passed_over.most_common())
        log.info(f"Passed over as no films: {kinds}.")


def _report_table(out: Path, outcomes: Counter[tuple[str, str | None]], unlisted: int) -> None:
    log.info(f"Rows in {out}: {outcomes.total():,}.")
    for (outcome, reason), count in outcomes.most_common():
        log.info(f"{count:>11,}  {outcome}" + (f": {reason}" if reason else ""))
    if unlisted:
        log.info(f"Rows kept from earlier runs, of files that these sources do not hold: {unlisted:,}.")
    log.info(wording.DISCLAIMER)
