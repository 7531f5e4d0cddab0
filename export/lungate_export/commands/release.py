"""`lungate release`."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lungate.commands.options import EXISTING, FOLDER, data_option, split_option
from lungate.errors import ReleaseError
from lungate.imaging.sources import films_in
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.releases import promotion
from lungate.releases.manifest import Release
from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Deployment, Repository, locate
from lungate_export.fitting.reference import take_reference
from lungate_export.optimise import plans

_repository = click.option(
    "--repository",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    envvar="LUNGATE_SERVE_REPOSITORY",
    callback=lambda _context, _option, path: Repository(path),
    help="The site's repository. [default: $LUNGATE_SERVE_REPOSITORY]",
)


@click.group()
def command() -> None:
    """Keep a site's model repository, and choose what its gateways serve."""


@command.command()
@click.argument("folder", type=FOLDER)
@click.option("--exist-ok", is_flag=True, help="Do nothing if it is a repository already.")
def init(folder: Path, exist_ok: bool) -> None:
    """Make a site's repository, with the starter release live."""
    if not (repository := Repository(folder)).deployment_file.exists():
        publish(*locate(None, None), repository)
    elif not exist_ok:
        raise ReleaseError(f"{folder} is a repository already")
    _say(repository.deployment())


@command.command("import")
@click.argument("source")
@click.option("--name", help="Give it another name here.")
@_repository
def import_(source: str, name: str | None, repository: Repository) -> None:
    """Check a release and copy it in. SOURCE is its manifest, another repository (for its live one), or `starter`."""
    home, release = locate(None, None if source == "starter" else source)
    check_free(repository, name or release.name)
    click.echo(f"Imported {publish(home, release.model_copy(update={'name': name or release.name}), repository).name}")


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@_repository
def list_(as_json: bool, repository: Repository) -> None:
    """Name the releases, and which are being served."""
    roles, names = repository.deployment().roles, repository.names()
    for name in names:
        row: dict[str, Any] = {"name": name, "role": " and ".join(role for role in roles if roles[role] == name)}
        try:
            row |= _facts(repository.release(name))
            rest = "{created}  threshold {threshold} at prevalence {prevalence}  {site_fitted}".format(**row)
        except ReleaseError as error:
            row["error"] = rest = str(error)
        click.echo(json.dumps(row) if as_json else f"{name:{max(map(len, names))}}  {row['role']:6}  {rest}".rstrip())


@command.command()
@click.argument("candidate")
@click.argument("other", required=False)
@data_option(required=False)
@split_option
@_repository
def compare(candidate: str, other: str | None, data: Path | None, split: str | None, repository: Repository) -> None:
    """Show how CANDIDATE differs from OTHER or the live release, and with --data, how each does on labelled films."""
    old, new = repository.release(other), repository.release(candidate)
    before, after = _facts(old), _facts(new)
    click.echo(f"{old.name} -> {new.name}")
    for key in before | after:
        if before.get(key) != after.get(key):
            click.echo(f"  {key}: {before.get(key) or '-'} -> {after.get(key) or '-'}")
    if data:
        _worse(repository, old, new, data, split)


@command.command()
@click.argument("name")
@data_option(required=False)
@split_option
@click.option("--force", is_flag=True, help="Promote it even if it is worse, or drops what the site fitted.")
@_repository
def promote(name: str, data: Path | None, split: str | None, force: bool, repository: Repository) -> None:
    """Check a release and make it live. With --data, refuse one that does worse than the live release."""

    def judge(live: Release, candidate: Release) -> None:
        lost, faults = set(live.site_fitted) - set(candidate.site_fitted), []
        if lost:
            click.echo(f"This site's own {' and '.join(sorted(lost))} in {live.name} would be lost.", err=True)
        if lost - {"reference"} and "calibration" not in candidate.site_fitted:
            faults.append("it is not calibrated for this site (see `lungate calibrate`)")
        if data and (worse := _worse(repository, live, candidate, data, split)):
            faults.append(f"it is worse in {', '.join(worse)}")
        if faults and not force:
            raise ReleaseError(f"{name} was not promoted: {', and '.join(faults)}. --force promotes it all the same.")

    _say(promotion.promote(repository, name, judge))


@command.command()
@_repository
def rollback(repository: Repository) -> None:
    """Make the release that was live before live again."""
    _say(promotion.roll_back(repository))


def _trial(function: Callable[..., None]) -> click.Command:
    stop = click.option("--stop", is_flag=True, help="End it.")
    return command.command()(click.argument("name", required=False)(stop(_repository(function))))


@_trial
@click.option(
    "--share", type=click.FloatRange(0, 1, min_open=True), default=0.05, show_default=True, help="Of studies."
)
def canary(name: str | None, stop: bool, share: float, repository: Repository) -> None:
    """Let a release answer a share of films."""
    _say(promotion.try_out(repository, "canary", _name_or_stop(name, stop), share))


@_trial
def shadow(name: str | None, stop: bool, repository: Repository) -> None:
    """Run a release beside the live one when there is time. Only the metrics see its answers."""
    _say(promotion.try_out(repository, "shadow", _name_or_stop(name, stop)))


@command.command()
@click.argument("names", nargs=-1)
@click.option("--keep", type=click.IntRange(0), default=2, show_default=True, help="Earlier live releases to keep.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@_repository
def prune(names: tuple[str, ...], keep: int, dry_run: bool, repository: Repository) -> None:
    """Delete the named releases, or else old ones that were once live, with the models that only they use."""
    doomed = list(names) or promotion.prunable(repository, keep)
    if not dry_run:
        promotion.prune(repository, doomed)
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {', '.join(doomed) or 'nothing'}")


@command.command()
@click.argument("films", type=EXISTING)
@click.option("--name", required=True, help="Of the new release.")
@_repository
def reference(films: Path, name: str, repository: Repository) -> None:
    """Copy the live release, with drift and percentiles measured against a folder of the site's own FILMS."""
    check_free(repository, name)
    live = repository.release()
    taken = take_reference(Pipeline.open(LocalBackend(), repository, live), list(films_in(films)))
    publish(repository, live.refitted(name, "reference", reference=taken), repository)
    click.echo(f"Wrote {name} from {taken.films} films. To use it: lungate release promote {name}")


@command.command("plans")
@click.argument("out", type=FOLDER)
@click.option("--follow", is_flag=True, help="Go on, and build plans for releases that arrive later.")
@_repository
def plans_(out: Path, follow: bool, repository: Repository) -> None:
    """Build TensorRT plans for this machine's GPU. Point Triton at OUT/models."""
    gpu = plans.this_gpu()
    while True:
        for model in plans.derive(repository, out, gpu):
            click.echo(f"{model.name} version {model.version}: {gpu.key(model)}")
        if not follow:
            return
        time.sleep(5)


def _name_or_stop(name: str | None, stop: bool) -> str | None:
    if bool(name) == stop:
        raise click.UsageError("Give a release's NAME, or --stop.")
    return name


def _say(deployment: Deployment) -> None:
    for role, name in deployment.roles.items():
        click.echo(f"{role}: {name}" + f" for {deployment.canary_share:.0%} of studies" * (role == "canary"))


def _facts(release: Release) -> dict[str, Any]:
    return {
        "created": f"{release.created:%Y-%m-%d}",
        "classes": ", ".join(release.models.classes),
        "threshold": round(release.calibration.threshold, 4),
        "prevalence": round(release.calibration.prevalence, 4),
        "site_fitted": ", ".join(release.site_fitted),
        "limits": " ".join(release.limits),
    } | {f"model {model.name}": f"version {model.version}" for model in release.models.files}


def _worse(repository: Repository, live: Release, candidate: Release, data: Path, split: str | None) -> list[str]:
    from lungate_training.data.films import load_films
    from lungate_training.evaluation import comparison  # the part that needs the audit extra
    from lungate_training.evaluation.statistics import show

    differences = comparison.compare(repository, live, candidate, load_films(data), split)
    for each in differences:
        click.echo(
            f"  {each.figure:18} {each.live:.3f} -> {each.candidate:.3f}, "
            f"a change of {show(each.change)}{'  worse' * each.worse}"
        )
    return [each.figure.replace("_", " ") for each in differences if each.worse]
