"""`lungate screen`."""

import json
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from lungate.commands.options import EXISTING, FOLDER, release_option, repository_option
from lungate.commands.pictures import PictureFolders
from lungate.commands.table import Table
from lungate.errors import LungateError
from lungate.imaging.sources import films_in
from lungate.machine import cores, keep_freed_memory
from lungate.parallel import in_order
from lungate.progress import track
from lungate.results.film import PictureKind, Result
from lungate.results.reasons import Outcome
from lungate.screener import Screener

_CALLS_AT_ONCE = 8  # to a gateway


@click.command()
@click.argument("inputs", metavar="FILE_OR_FOLDER...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--masks", type=FOLDER, help="Write each lung mask here.")
@click.option(
    "--overlays", type=FOLDER, help="Write each film with its lungs outlined and its heat map or opacity here."
)
@click.option("--activations", type=FOLDER, help="Write each class activation map or opacity map here.")
@click.option("--opacity-masks", type=FOLDER, help="Write each mask of the outlined opacity here.")
@click.option("--previews", type=FOLDER, help="Write each film as its overlay shows it, with nothing drawn, here.")
@click.option("--residuals", type=FOLDER, help="Write each RANDGAN residual map here.")
@click.option(
    "--age", type=click.FloatRange(0, 150), help="The patient's age in years, for files that do not state it."
)
@repository_option
@release_option
@click.option("--server", metavar="HOST:PORT", help="Ask a gateway, instead of running the models here.")
@click.option("--server-ca", type=EXISTING, help="The authority that signed the gateway's certificate.")
@click.option("--server-cert", type=EXISTING, help="Our client certificate.")
@click.option("--server-key", type=EXISTING, help="Its key.")
@click.option("--server-token-file", type=EXISTING, help="A file that holds our token.")
def command(
    inputs: tuple[str, ...],
    as_json: bool,
    age: float | None,
    repository: Path | None,
    release: str | None,
    server: str | None,
    **options: Any,
) -> None:
    """Screen DICOM and image files, and folders of them. Exits with 1 if any could not be read."""
    if server and (repository or release):
        raise click.UsageError("--server uses the gateway's live release: leave out --repository and --release")
    folders = PictureFolders({kind: options[f"{kind}s"] for kind in PictureKind if options[f"{kind}s"]})
    files = list(_expand(inputs, folders))  # whole, before any output can land among them
    if not files:
        raise click.ClickException(f"there are no films in {', '.join(inputs)}")
    folders.create()
    keep_freed_memory()
    stopping, any_unreadable = threading.Event(), False
    with ExitStack() as stack:
        screen: Callable[..., Result]
        if server:
            from lungate.client import connect  # gRPC is slow to import
            from lungate.commands.remote import RetryingClient

            credentials = [options[f"server_{name}"] for name in ("ca", "cert", "key", "token_file")]
            client = stack.enter_context(connect(server, *credentials))
            screen, threads = RetryingClient(client, stopping).screen, _CALLS_AT_ONCE
        else:
            screener = stack.enter_context(Screener(repository, release, workers=min(cores(), len(files))))
            screen, threads = screener.screen, 2 * cores()
        table = stack.enter_context(closing(Table(files)))
        results = _screen_all(partial(screen, age=age, pictures=folders.kinds), files, threads, stopping)
        for file, result in stack.enter_context(closing(results)):
            any_unreadable |= result.outcome is Outcome.ERROR
            saved = {}
            try:
                for kind, png in result.pictures.items():
                    saved[kind.value] = str(folders.save(file, kind, png))
            finally:  # a full disk ends the run, but need not cost this result
                if as_json:
                    print(json.dumps({"file": file} | result.as_json() | saved), flush=True)
                else:
                    table.add(file, result)
    sys.exit(1 if any_unreadable else 0)


def _expand(inputs: Sequence[str], pictures: PictureFolders) -> Iterator[str]:
    """Files as they were given. pathlib would tidy their names, and raise for a path that may not be searched."""
    for given in inputs:
        if not os.path.isdir(given):  # noqa: PTH112
            yield given
            continue
        for path in films_in(Path(given)):
            if not pictures.holds(path):
                yield os.path.join(given, *path.relative_to(given).parts)  # noqa: PTH118


def _screen_all(
    screen: Callable[[str], Result], files: Sequence[str], threads: int, stopping: threading.Event
) -> Generator[tuple[str, Result], None, None]:
    """A failure that is not a film's own ends the run, but only after every result that is in hand."""
    failures: list[LungateError] = []

    def attempt(file: str) -> tuple[str, Result | None]:
        if stopping.is_set():
            return file, None
        try:
            return file, screen(file)
        except LungateError as error:
            failures.append(error)
            stopping.set()
            return file, None

    missing = len(files)
    for file, result in track(in_order(attempt, files, threads, stopping), "Screening", len(files)):
        if result:
            missing -= 1
            yield file, result
    if failures:
        raise LungateError(f"{missing} of {len(files)} files have no result, because {failures[0]}")
