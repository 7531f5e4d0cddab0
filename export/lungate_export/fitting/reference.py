"""A drift reference from a site's own films. It needs no labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lungate.errors import LungateError
from lungate.imaging.pool import Decoders
from lungate.imaging.sources import read_film
from lungate.machine import cores
from lungate.parallel import in_order
from lungate.pipeline.screening import Pipeline, screen
from lungate.progress import track
from lungate.releases.manifest import Reference
from lungate.results.film import Request, Result
from lungate.results.reasons import Outcome, Refusal

FEWEST = 100  # with fewer, the reference's own noise would look like drift


def take_reference(pipeline: Pipeline, files: Sequence[Path]) -> Reference:
    def one(file: Path) -> Result:
        try:
            return screen(Request(read_film(file)), decoders, lambda _: pipeline, pipeline.image_sizes)[0]
        except Refusal as refusal:
            return Result.refused(refusal, pipeline.release.name)

    with Decoders(cores()) as decoders:
        results = list(track(in_order(one, files, cores()), "Screening", len(files)))
    scores = [result.scores for result in results if result.scores]
    if len(scores) < FEWEST:
        raise LungateError(f"a reference needs {FEWEST} screened films, and there are {len(scores)}")
    refused = sum(result.outcome is Outcome.NOT_SCREENED for result in results)
    anomalies = [each.anomaly_score for each in scores]
    in_range = [
        r.scores.anomaly_score for r in results if r.scores and all(n.code != "age_out_of_range" for n in r.notices)
    ]
    return Reference.of(
        np.array([each.probability for each in scores]), np.array(anomalies), np.array(in_range or anomalies), refused
    )
