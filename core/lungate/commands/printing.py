"""`lungate screen` without `--out`: each result is printed as it comes, and its pictures are saved."""

import json
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from lungate.archives.entries import Entry
from lungate.archives.reading import Reader
from lungate.commands.pictures import PictureFolders
from lungate.commands.screeners import Screening
from lungate.commands.table import Table
from lungate.errors import LungateError
from lungate.parallel import in_order
from lungate.progress import track
from lungate.results.film import Result
from lungate.results.reasons import Outcome, Refusal


def print_results(entries: Sequence[Entry], screening: Screening, folders: PictureFolders, *, as_json: bool) -> bool:
    """Returns whether every file could be read."""

    def screen(entry: Entry) -> Result:
        try:
            film = reader.read(entry)
        except Refusal as refusal:
            return Result.refused(refusal, screening.release.name)
        return screening.screen(film, age=entry.age, pictures=folders.kinds)

    all_read = True
    with (
        closing(Reader()) as reader,
        closing(Table([entry.file for entry in entries])) as table,
        closing(_screen_all(screen, entries, screening.threads, screening.stopping)) as results,
    ):
        for file, result in results:
            all_read &= result.outcome is not Outcome.ERROR
            saved = {}
            try:
                for kind, png in result.pictures.items():
                    saved[kind.value] = str(folders.save(file, kind, png))
            finally:  # a full disk ends the run, but need not cost this result
                if as_json:
                    print(json.dumps({"file": file} | result.as_json() | saved), flush=True)
                else:
                    table.add(file, result)
    return all_read


def _screen_all(
    screen: Callable[[Entry], Result], entries: Sequence[Entry], threads: int, stopping: threading.Event
) -> Generator[tuple[str, Result]]:
    """A failure that is not a film's own ends the run, but only after every result that is in hand."""
    failures: list[LungateError] = []

    def attempt(entry: Entry) -> tuple[str, Result | None]:
        if stopping.is_set():
            return entry.file, None
        try:
            return entry.file, screen(entry)
        except LungateError as error:
            failures.append(error)
            stopping.set()
            return entry.file, None

    missing = len(entries)
    for file, result in track(in_order(attempt, entries, threads, stopping), "Screening", len(entries)):
        if result:
            missing -= 1
            yield file, result
    if failures:
        raise LungateError(f"{missing} of {len(entries)} files have no result, because {failures[0]}")
