"""Saying what a repository's releases are."""

import json
from pathlib import Path
from typing import Any

import click

from lungate.errors import ReleaseError
from lungate.files import write_atomically
from lungate.releases.card import model_card
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository, locate
from lungate_export.commands.release.options import site_option


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@site_option
def list_(as_json: bool, repository: Repository) -> None:
    """Name the releases, and which are being served."""
    roles, names = repository.deployment().roles, repository.names()
    for name in names:
        row: dict[str, Any] = {"name": name, "role": " and ".join(role for role in roles if roles[role] == name)}
        try:
            row |= facts_of(repository.release(name))
            rest = f"{row['created']}  {_decides(row)}"
            if row["site_fitted"]:
                rest += f"; a site's own {row['site_fitted']}"
        except ReleaseError as error:
            row["error"] = rest = str(error)
        click.echo(json.dumps(row) if as_json else f"{name:{max(map(len, names))}}  {row['role']:6}  {rest}".rstrip())


@click.command()
@click.argument("name", required=False)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write it to this file, not the screen.")
@click.option(
    "--repository",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="LUNGATE_SERVE_REPOSITORY",
    help="[default: $LUNGATE_SERVE_REPOSITORY, or else the starter's]",
)
def card(name: str | None, out: Path | None, repository: Path | None) -> None:
    """Write the model card of NAME, or of the live release, in Markdown."""
    text = model_card(locate(repository, name)[1])
    if out:
        write_atomically(out, text.encode())
    else:
        click.echo(text, nl=False)


def facts_of(release: Release) -> dict[str, Any]:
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
