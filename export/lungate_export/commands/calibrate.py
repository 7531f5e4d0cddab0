"""`lungate calibrate`."""

from pathlib import Path

import click

from lungate.commands.options import FOLDER, data_option, release_option
from lungate.inference.local import LocalBackend
from lungate.releases.fusion import logit, sigmoid
from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Repository, locate
from lungate_export.commands.shared import SHARE, announce, prevalence_option
from lungate_export.fitting.assembly import ENOUGH_PATIENTS, assemble
from lungate_export.fitting.classes import Goal
from lungate_training.data.films import load_films
from lungate_training.evaluation.cases import check_labels, screen_films


@click.command()
@click.option("--name", required=True, help="Of the new release.")
@click.option("--repository", type=FOLDER, required=True, help="Where to write it. A new one starts from the starter.")
@release_option
@data_option(required=False)
@click.option("--sensitivity", type=SHARE, help="What the threshold aims for. [default: as before]")
@prevalence_option
def command(
    name: str,
    repository: Path,
    release: str | None,
    data: Path | None,
    sensitivity: float | None,
    prevalence: float | None,
) -> None:
    """Refit fusion, calibration and thresholds to a site's labelled films, as a new release. The networks stay.

    The test split is left for `audit` and `release promote`. --prevalence alone needs no films.
    """
    if not data and (sensitivity or not prevalence):
        raise click.UsageError("Give --data, or --prevalence alone.")
    target = Repository(repository)
    check_free(target, name)
    source, base = locate(repository if target.deployment_file.exists() else None, release)
    if data:
        films = load_films(data)
        check_labels(films, base.models.classes, base.target)
        screening = screen_films(
            [f for f in films if f.split != "test"], LocalBackend().open(source.graphs(base.models.files)), base.models
        )
        sensitivity = sensitivity or base.calibration.target_sensitivity
        goal = Goal(base.models.classes, base.target, base.lookalike, sensitivity, prevalence)
        new = assemble(name, base.models, base.anomaly, screening, goal, least=ENOUGH_PATIENTS)
        # A site's own films must not widen what counts as like the training data.
        doubts = new.doubts.model_copy(update={"distance": base.doubts.distance})
        new = base.refitted(name, "calibration", "reference", **dict(new) | {"doubts": doubts})
    else:
        assert prevalence
        moved = sigmoid(logit(base.reference.probability.astype(float)) + base.calibration.shift_to(prevalence))
        reference = base.reference.model_copy(update={"probability": moved})
        new = base.refitted(
            name, "prevalence", calibration=base.calibration.at_prevalence(prevalence), reference=reference
        )
    announce(target, publish(source, new, target))
