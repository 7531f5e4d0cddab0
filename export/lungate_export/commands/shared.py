"""What the commands that write a release share."""

import click

from lungate.releases.manifest import Release
from lungate.releases.repository import Repository

SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)

prevalence_option = click.option(
    "--prevalence", type=SHARE, help="The share of patients with the disease. [default: that of the films]"
)


def announce(repository: Repository, release: Release) -> None:
    calibration, quality = release.calibration, release.quality
    click.echo(f"Wrote {repository.manifest_file(release.name)}")
    click.echo(f"Threshold {calibration.threshold:.3f} at a prevalence of {calibration.prevalence:.3f}.")
    click.echo(f"Cross-validated on {quality['films']:.0f} films, {quality['positives']:.0f} of them {release.target}:")
    for name in ("auc", "sensitivity", "specificity", "calibration_error"):
        click.echo(f"  {name:18} {quality[name]:.3f} ({quality[f'{name}_low']:.3f} to {quality[f'{name}_high']:.3f})")
    click.echo("\n".join(release.limits))
    if repository.deployment().live != release.name:
        click.echo(f"To make it live: lungate release promote {release.name} --repository {repository.root}")
