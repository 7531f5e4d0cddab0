"""The `lungate` command. It imports only the sub-command that runs."""

import errno
import io
import logging
import os
import sys
from importlib import import_module
from typing import Any, NamedTuple

import click

from lungate.errors import LungateError, how_to_install
from lungate.terminal import printable

_DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class Entry(NamedTuple):
    help: str
    module: str
    extra: str = ""


COMMANDS = {
    "screen": Entry("Screen DICOM and image files, folders and archives.", "lungate.commands.screen", "archive"),
    "serve": Entry("Run the gRPC gateway.", "lungate_gateway.command"),
    "doctor": Entry("Check and time a release on this machine and its GPU.", "lungate_gateway.doctor.command"),
    "train": Entry("Train one model from a recipe.", "lungate_training.commands.train", "train"),
    "synthesise": Entry("Make training films with CycleGANs.", "lungate_training.commands.synthesise", "train"),
    "experiment": Entry("Repeat a paper's main experiment.", "lungate_training.commands.experiment", "train"),
    "export": Entry("Turn trained or ONNX models into a release.", "lungate_export.commands.export", "export"),
    "evaluate": Entry("Measure a release on labelled films.", "lungate_training.commands.evaluate", "audit"),
    "audit": Entry("Write a report on a release, with shortcut checks.", "lungate_training.commands.audit", "audit"),
    "calibrate": Entry("Refit a release to a site's own films.", "lungate_export.commands.calibrate", "audit"),
    "release": Entry("Import, compare, promote and roll back releases.", "lungate_export.commands.release", "audit"),
    "pacs": Entry("Bridge a DICOM PACS to a gateway.", "lungate_gateway.pacs.command", "pacs"),
    "web": Entry("Serve the upload page.", "lungate_gateway.web.command", "web"),
}


class _Lungate(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.help) for name, entry in COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        ctx.meta["entry"] = entry = COMMANDS.get(cmd_name)
        return import_module(entry.module).command if entry else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            safe = _failure(error.format_message())
            if safe.message == error.format_message():
                raise
            if isinstance(error, click.UsageError):
                raise click.UsageError(safe.message, error.ctx) from error
            raise safe from error
        except ModuleNotFoundError as error:
            if not (extra := ctx.meta["entry"].extra):
                raise
            raise _failure(f"this needs {error.name}, from the {extra} extra. {how_to_install(extra)}") from error
        except LungateError as error:
            raise _failure(str(error)) from error
        except OSError as error:
            if error.filename is not None:
                raise _failure(f"{error.filename}: {error.strerror}") from error
            if error.errno not in _DISK_ERRORS:
                raise
            _drop_unwritable_output()
            raise _failure(f"a file or the output could not be written: {error.strerror}") from error


def _failure(message: str) -> click.ClickException:
    return click.ClickException(printable(message, keep="\n"))


def _drop_unwritable_output() -> None:
    """Python would try it again as it exits, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Stderr(logging.Handler):
    """Looks up standard error for each line, so that a progress bar can print it above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(self.format(record), keep="\n"), err=True)


@click.group(cls=_Lungate, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="lungate")
def lungate() -> None:
    """Screen chest X-rays for lung opacity and COVID-19. Research software, not a medical device."""


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # films run side by side; each one's arithmetic is small
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    for package in ("lungate", "lungate_training", "lungate_export", "lungate_gateway"):
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the heads that we drop on purpose
    logging.getLogger().addHandler(_Stderr())
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that cannot show a name must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    lungate(prog_name="lungate")
