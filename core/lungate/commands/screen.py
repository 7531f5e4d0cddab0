"""`lungate screen`."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from lungate.commands.options import EXISTING, FOLDER, release_option, repository_option
from lungate.commands.table import Table
from lungate.imaging.sources import films_in, read_film
from lungate.machine import cores, keep_freed_memory
from lungate.parallel import in_order
from lungate.progress import track
from lungate.results.film import PictureKind, Request, Result
from lungate.results.reasons import Outcome, Refusal
from lungate.screener import Screener

Screen = Callable[[Request], Result]


@click.command()
@click.argument("inputs", metavar="FILE_OR_FOLDER...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--masks", type=FOLDER, help="Write each lung mask here.")
@click.option("--overlays", type=FOLDER, help="Write each film with its lung outline and heat map here.")
@click.option("--activations", type=FOLDER, help="Write each class activation map here.")
@click.option("--residuals", type=FOLDER, help="Write each RANDGAN residual map here.")
@click.option("--age", type=click.FloatRange(0, 150), help="The patient's age in years, in place of a DICOM file's.")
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
    **options: Any,
) -> None:
    """Screen DICOM, PNG or JPEG files, and folders of them. Exits with 1 if any could not be read."""
    if options["server"] and (repository or release):
        raise click.UsageError("--server uses the gateway's live release: leave out --repository and --release")
    folders: dict[PictureKind, Path] = {kind: options[f"{kind}s"] for kind in PictureKind if options[f"{kind}s"]}
    files = list(_expand(inputs, folders))  # whole, before any output can land among them
    if not files:
        raise click.ClickException(f"there are no films in {', '.join(inputs)}")
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()
    table, failed = Table(files), False
    with ExitStack() as stack:
        screen, name = _remote(stack, options) if options["server"] else _local(stack, repository, release, len(files))

        def one(file: str) -> tuple[str, Result]:
            try:
                return file, screen(Request(read_film(Path(file)), age=age, pictures=tuple(folders)))
            except Refusal as refusal:
                return file, Result.refused(refusal, name)

        results = in_order(one, files, 8 if options["server"] else 2 * cores())
        for file, result in track(results, "Screening", len(files)):
            failed |= result.outcome is Outcome.ERROR
            written = {kind.value: _save(folders[kind], file, kind, png) for kind, png in result.pictures.items()}
            if as_json:
                print(json.dumps({"file": file} | result.as_json() | written), flush=True)
            else:
                table.add(file, result)
    table.close()
    sys.exit(int(failed))


def _expand(inputs: tuple[str, ...], outputs: dict[PictureKind, Path]) -> Iterator[str]:
    """Files as they were given. Pictures from an earlier run into the same folder are no films."""
    ours = {(folder.resolve(), f".{kind}") for kind, folder in outputs.items()}
    for given in inputs:
        if not (folder := Path(given)).is_dir():
            yield given
            continue
        for path in films_in(folder):
            if not (ours and path.suffix == ".png" and (path.parent.resolve(), Path(path.stem).suffix) in ours):
                yield os.path.join(given, *path.relative_to(folder).parts)  # noqa: PTH118 (Path would tidy `given`)


def _local(stack: ExitStack, root: Path | None, name: str | None, films: int) -> tuple[Screen, str]:
    screener = stack.enter_context(Screener(root, name, workers=min(cores(), films)))
    return screener.screen, screener.release.name


def _remote(stack: ExitStack, options: dict[str, Any]) -> tuple[Screen, str]:
    from grpc import StatusCode

    from lungate.client import GatewayError, connect

    files = (options[f"server_{name}"] for name in ("ca", "cert", "key", "token_file"))
    client = stack.enter_context(connect(options["server"], *files))

    def screen(request: Request) -> Result:
        for pause in (0.1, 0.5, 2, 5, 10):  # a full queue empties
            try:
                return client.screen(request)
            except GatewayError as error:
                if error.code is not StatusCode.RESOURCE_EXHAUSTED:
                    raise
            time.sleep(pause)
        return client.screen(request)

    return screen, client.describe().name


def _save(folder: Path, file: str, kind: PictureKind, png: bytes) -> str:
    """Under the film's own name, numbered if that is taken. Nothing is ever overwritten."""
    stem, copy = os.fsdecode(os.fsencode(Path(file).name)[:200]), 1
    while True:
        path = folder / f"{stem}{f'-{copy}' if copy > 1 else ''}.{kind}.png"
        try:
            with path.open("xb") as output:
                output.write(png)
            return str(path)
        except FileExistsError:
            copy += 1
