"""`lungate screen`."""

import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import click

from lungate.archives import stores
from lungate.archives.entries import Entry
from lungate.archives.listing import Listing
from lungate.archives.reading import Reader
from lungate.commands.options import EXISTING, FOLDER, release_option, repository_option
from lungate.commands.pictures import PictureFolders
from lungate.commands.printing import print_results
from lungate.commands.screeners import Screening, in_this_process, through_gateway
from lungate.commands.table_options import manifest_options
from lungate.machine import cores, keep_freed_memory
from lungate.results.film import PictureKind
from lungate.tables.options import TableOptions


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False),
    help="Write a row for each film to this .parquet or .csv file, going on from any earlier run.",
)
@click.option("--identifiers", is_flag=True, help="Put patient ids and accession numbers in that file.")
@click.option("--ray", metavar="ADDRESS", help="Make its rows on a Ray cluster: HOST:PORT of the head, or auto.")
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
@manifest_options
@repository_option
@release_option
@click.option("--server", metavar="HOST:PORT", help="Ask a gateway, instead of running the models here.")
@click.option("--server-ca", type=EXISTING, help="The authority that signed the gateway's certificate.")
@click.option("--server-cert", type=EXISTING, help="Our client certificate.")
@click.option("--server-key", type=EXISTING, help="Its key.")
@click.option("--server-token-file", type=EXISTING, help="A file that holds our token.")
def command(sources: tuple[str, ...], as_json: bool, out: str | None, age: float | None, **options: Any) -> None:
    """Screen DICOM and image files, folders, zips, DICOMDIRs, manifests and URLs such as s3://bucket/films.

    Exits with 1 if any file could not be read.
    """
    folders = PictureFolders({kind: options[f"{kind}s"] for kind in PictureKind if options[f"{kind}s"]})
    _check_options(out, as_json or bool(folders.kinds), options)
    keep_freed_memory()
    if out and options["ray"]:
        all_read = _to_table_on_ray(sources, age, Path(out), options)
    elif out:
        all_read = _to_table(sources, age, Path(out), options)
    else:
        entries = _list(sources, age, options["reading"], folders)  # whole, before any picture can land among them
        folders.create()
        with _screening(options, min(cores(), len(entries))) as screening:
            all_read = print_results(entries, screening, folders, as_json=as_json)
    sys.exit(0 if all_read else 1)


def _check_options(out: str | None, prints_or_draws: bool, options: dict[str, Any]) -> None:
    if options["server"] and (options["repository"] or options["release"]):
        raise click.UsageError("--server uses the gateway's live release: leave out --repository and --release")
    if options["server"] and options["ray"]:
        raise click.UsageError("--ray runs the models on the cluster: leave out --server")
    if out is None:
        for name in ("identifiers", "ray"):
            if options[name]:
                raise click.UsageError(f"--{name} goes with --out")
    elif prints_or_draws:
        raise click.UsageError("--out writes only a table: leave out --json and the options for pictures")
    elif stores.is_url(out) or Path(out).suffix.lower() not in (".parquet", ".csv"):
        raise click.UsageError("--out takes a file on this machine whose name ends in .parquet or .csv")


def _screening(options: dict[str, Any], workers: int) -> AbstractContextManager[Screening]:
    if options["server"]:
        credentials = [options[f"server_{name}"] for name in ("ca", "cert", "key", "token_file")]
        return through_gateway(options["server"], credentials)
    return in_this_process(options["repository"], options["release"], workers)


def _list(sources: Sequence[str], age: float | None, reading: TableOptions, folders: PictureFolders) -> list[Entry]:
    listing = Listing(age, reading, is_output=lambda file: folders.holds(Path(file)))
    entries = [entry for source in sources for entry in listing.entries(source)]
    if not entries:
        raise click.ClickException(f"there are no films in {', '.join(map(stores.public_name, sources))}")
    return entries


def _to_table(sources: Sequence[str], age: float | None, out: Path, options: dict[str, Any]) -> bool:
    with _screening(options, cores()) as screening, closing(Reader()) as reader:
        # Imported only now, since a run that prints needs no extra.
        from lungate.archives.rows import Layout, Row, screen_rows
        from lungate.commands.archive import screen_to_table

        def screen_all(entries: Iterable[Entry]) -> Generator[Row]:
            return screen_rows(entries, reader, screening.screen, layout, screening.threads, screening.stopping)

        layout = Layout.of(screening.release, identifiers=options["identifiers"])
        return screen_to_table(sources, age, options["reading"], out, layout, screen_all)


def _to_table_on_ray(sources: Sequence[str], age: float | None, out: Path, options: dict[str, Any]) -> bool:
    from lungate.archives.cluster import connect
    from lungate.archives.rows import Layout
    from lungate.commands.archive import screen_to_table
    from lungate.releases.repository import locate

    repository, release = locate(options["repository"], options["release"])
    layout = Layout.of(release, identifiers=options["identifiers"])
    with connect(options["ray"], repository, release, layout) as cluster:
        return screen_to_table(sources, age, options["reading"], out, layout, cluster.screen_all)
