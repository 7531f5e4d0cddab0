"""`lungate doctor`."""

import json
import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import click
from pydantic import DirectoryPath, PositiveFloat, PositiveInt

from lungate.errors import LungateError
from lungate.files import write_atomically
from lungate.imaging.sources import films_in, read_film
from lungate.inference.local import has_cuda
from lungate.machine import cores, keep_freed_memory
from lungate.plurals import counted
from lungate.releases.repository import locate
from lungate.results.reasons import Refusal
from lungate.screener import Screener
from lungate.terminal import printable
from lungate_gateway.config import EngineSettings
from lungate_gateway.doctor.report import Report, describe
from lungate_gateway.doctor.trial import try_backend
from lungate_gateway.settings import settings_command

_MOST_FILMS, _MOST_BYTES = 300, 2**30  # they are all held in memory


class DoctorSettings(EngineSettings):
    films: DirectoryPath | None = None
    """A folder of your own chest films. Without it, only the self-checks run."""
    release: str = ""
    """A release's name. [default: the live one]"""
    seconds: PositiveFloat = 10
    """How long each backend is timed."""
    callers: PositiveInt = 128
    """How many films are under way at once."""
    out: Path | None = None
    """Also write the figures to this file, as JSON."""


@settings_command(DoctorSettings, "LUNGATE_DOCTOR_")
def command(settings: DoctorSettings) -> None:
    """Check and time a release on this machine's processors, on its GPU, and on each Triton server that is named.

    Exits with 1 if a backend fails a self-check, or answers otherwise than the processors do.
    """
    keep_freed_memory()
    repository, release = locate(settings.repository, settings.release or None)
    files = _read(settings.films) if settings.films else []
    with Screener(repository.root, release.name) as screener:
        expected = list(screener.screen_many(files))
    screened = sum(result.scores is not None for result in expected)
    if settings.films and not screened:
        raise LungateError(f"{settings.films} holds no film that {release.name} can screen")

    precisions = " and ".join(sorted({model.precision for model in release.models}))
    films = "no films: give --films to time it"
    if files:
        films = f"{counted(len(files), 'file')}, of which {counted(screened, 'gets', 'get')} a score"
    click.echo(f"{release.name} ({precisions}) on {cores()} cores, with {films}.")
    reports: list[Report] = []
    for backend in _backends(settings):
        films_and_answers = list(zip(files, expected, strict=True))
        reports.append(try_backend(backend, repository, release, films_and_answers, settings.callers, settings.seconds))
        click.echo(printable("\n" + describe(reports[-1]), keep="\n"))
    if settings.out:
        figures = {"release": release.name, "cores": cores(), "backends": [asdict(report) for report in reports]}
        write_atomically(settings.out, json.dumps(figures, indent=1).encode() + b"\n")
    sys.exit(0 if all(report.passed for report in reports) else 1)


def _backends(settings: EngineSettings) -> list[EngineSettings]:
    choices: list[dict[str, object]] = [{"device": "cpu", "triton": ()}]
    if settings.device == "cuda" or has_cuda():
        choices.append({"device": "cuda", "triton": ()})
    choices += [{"triton": (address,)} for address in settings.triton]
    return [settings.model_copy(update=choice) for choice in choices]


def _read(folder: Path) -> list[bytes]:
    files, size = [], 0
    for path in islice(films_in(folder), _MOST_FILMS):
        try:
            files.append(read_film(path))
        except Refusal:
            continue
        size += len(files[-1])
        if size > _MOST_BYTES:
            break
    return files
