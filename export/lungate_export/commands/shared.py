"""What the commands that write a release share."""

from collections.abc import Collection

import click

from lungate.releases.manifest import Release
from lungate.releases.repository import Repository

SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)

sensitivity_option = click.option(
    "--sensitivity", type=SHARE, help="What each threshold aims for. [default: as before, or else 0.85]"
)
prevalence_option = click.option(
    "--prevalence",
    "prevalences",
    multiple=True,
    metavar="[FINDING=]SHARE",
    help="The share of your patients who are positive, or `sample` for the share among the films. [default: as before]",
)


def announce(repository: Repository, release: Release, measured: Collection[str]) -> None:
    """`measured` are the conditions whose figures are this command's own."""
    click.echo(f"Wrote {repository.manifest_file(release.name)}")
    for condition, calibration in release.calibrations.items():
        click.echo(
            f"{condition}: threshold {calibration.threshold:.3f} at a prevalence of {calibration.prevalence:.3f}."
        )
        if condition in measured:
            _show_quality(release.quality_of(condition))
    if release.quality_from:
        click.echo("Its figures were not measured at this precision. Give --data, or run `lungate evaluate`.")
    click.echo("\n".join(release.limits))
    if repository.deployment().live != release.name:
        click.echo(f"To make it live: lungate release promote {release.name} --repository {repository.root}")


def _show_quality(quality: dict[str, float]) -> None:
    click.echo(f"  Cross-validated on {quality['films']:.0f} films, {quality['positives']:.0f} of them positive:")
    for name in ("auc", "sensitivity", "specificity", "calibration_error"):
        if name in quality:
            low, high = quality[f"{name}_low"], quality[f"{name}_high"]
            click.echo(f"  {name:18} {quality[name]:.3f} ({low:.3f} to {high:.3f})")
