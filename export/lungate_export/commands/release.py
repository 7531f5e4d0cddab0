"""`lungate release`."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lungate.commands.options import EXISTING, FOLDER, data_option, split_option
from lungate.commands.table_options import table_options
from lungate.errors import ReleaseError
from lungate.imaging.sources import films_in
from lungate.releases import promotion, pruning
from lungate.releases.deployment import Deployment
from lungate.releases.manifest import Release
from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Repository, locate
from lungate.screener import Screener
from lungate.tables.options import TableOptions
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
_force = click.option(
    "--force", is_flag=True, help="Even if it is weak, answers another question, or drops a site's fit."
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
        promotion.initialise(repository)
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
            rest = f"{row['created']}  {_decides(row)}  {row['site_fitted']}"
        except ReleaseError as error:
            row["error"] = rest = str(error)
        click.echo(json.dumps(row) if as_json else f"{name:{max(map(len, names))}}  {row['role']:6}  {rest}".rstrip())


@command.command()
@click.argument("candidate")
@click.argument("other", required=False)
@data_option(required=False)
@table_options()
@split_option
@_repository
def compare(
    candidate: str,
    other: str | None,
    data: Path | None,
    reading: TableOptions,
    split: str | None,
    repository: Repository,
) -> None:
    """Show how CANDIDATE differs from OTHER or the live release, and with --data, how each does on labelled films."""
    old, new = repository.release(other), repository.release(candidate)
    before, after = _facts(old), _facts(new)
    click.echo(f"{old.name} -> {new.name}")
    for key in before | after:
        if before.get(key) != after.get(key):
            click.echo(f"  {key}: {before.get(key) or '-'} -> {after.get(key) or '-'}")
    if data:
        _compare_on(repository, old, new, data, reading, split)


@command.command()
@click.argument("name")
@data_option(required=False)
@table_options()
@split_option
@_force
@_repository
def promote(
    name: str, data: Path | None, reading: TableOptions, split: str | None, force: bool, repository: Repository
) -> None:
    """Check a release and make it live. With --data, refuse one that does worse than the live release."""

    def compare(live: Release, candidate: Release) -> list[str]:
        worse = _compare_on(repository, live, candidate, data, reading, split) if data else []
        return [f"it is worse in {', '.join(worse)}"] if worse else []

    _say(promotion.promote(repository, name, force=force, compare=compare))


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
@_force
def canary(name: str | None, stop: bool, share: float, force: bool, repository: Repository) -> None:
    """Let a release answer a share of films."""
    _check_name_or_stop(name, stop)
    if name:
        _say(promotion.start_canary(repository, name, share, force=force))
    else:
        _say(promotion.stop_trial(repository, "canary"))


@_trial
def shadow(name: str | None, stop: bool, repository: Repository) -> None:
    """Run a release beside the live one when there is time. Only the metrics see its answers."""
    _check_name_or_stop(name, stop)
    _say(promotion.start_shadow(repository, name) if name else promotion.stop_trial(repository, "shadow"))


@command.command()
@click.argument("names", nargs=-1)
@click.option("--keep", type=click.IntRange(0), default=2, show_default=True, help="Earlier live releases to keep.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@_repository
def prune(names: tuple[str, ...], keep: int, dry_run: bool, repository: Repository) -> None:
    """Delete the named releases, or else old ones that were once live, with the models that only they use."""
    doomed = list(names) or pruning.prunable(repository, keep)
    if not dry_run:
        pruning.prune(repository, doomed)
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {', '.join(doomed) or 'nothing'}")


@command.command()
@click.argument("films", type=EXISTING)
@click.option("--name", required=True, help="Of the new release.")
@_repository
def reference(films: Path, name: str, repository: Repository) -> None:
    """Copy the live release, with drift and percentiles measured against a folder of the site's own FILMS."""
    check_free(repository, name)
    live = repository.release()
    with Screener(repository.root, live.name) as screener:
        taken = take_reference(screener, list(films_in(films)))
    publish(repository, live.derived(name, "reference", reference=taken), repository)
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


def _check_name_or_stop(name: str | None, stop: bool) -> None:
    if bool(name) == stop:
        raise click.UsageError("Give a release's NAME, or --stop.")


def _say(deployment: Deployment) -> None:
    for role, name in deployment.roles.items():
        share = f" for {deployment.canary_share:.0%} of studies" if role == "canary" else ""
        click.echo(f"{role}: {name}{share}")


def _facts(release: Release) -> dict[str, Any]:
    classes = release.heads.classes
    facts = {
        "created": f"{release.created:%Y-%m-%d}",
        "target": release.target,
        "classes": ", ".join(classes.names if classes else ()),
        "findings": ", ".join(release.heads.findings),
        "threshold": round(classes.calibration.threshold, 4) if classes else None,
        "prevalence": round(classes.calibration.prevalence, 4) if classes else None,
        "site_fitted": ", ".join(release.site_fitted),
        "limits": " ".join(release.limits),
    }
    return facts | {f"model {model.name}": f"version {model.version}" for model in release.models}


def _decides(facts: dict[str, Any]) -> str:
    if not facts["target"]:
        return facts["findings"]
    return f"{facts['target']}, threshold {facts['threshold']} at prevalence {facts['prevalence']}"


def _compare_on(
    repository: Repository, live: Release, candidate: Release, data: Path, reading: TableOptions, split: str | None
) -> list[str]:
    """Print how each does on labelled films, and return the figures in which the candidate is worse."""
    from lungate_training.evaluation import comparison  # these need the audit extra
    from lungate_training.evaluation.bootstrap import show
    from lungate_training.evaluation.measure import load_labelled
    from lungate_training.evaluation.selection import select

    selection = select([live, candidate], load_labelled(data, live, candidate, reading=reading), split)
    click.echo(f"Comparing on {selection.description}. {selection.sentence}")
    worse = []
    for each in comparison.compare(repository, live, candidate, selection.films):
        figure = each.figure if each.condition == live.target else f"{each.condition} {each.figure}"
        verdict = "  worse" if each.worse else ""
        click.echo(f"  {figure:18} {each.live:.3f} -> {each.candidate:.3f}, a change of {show(each.change)}{verdict}")
        if each.worse:
            worse.append(figure.replace("_", " "))
    return worse
