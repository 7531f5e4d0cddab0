"""The target against its lookalike inside one source, beside a forest that sees everything but the lungs."""

import click
import numpy as np

from lungate.commands.options import data_option, repository_option
from lungate_training.data.films import load_films
from lungate_training.evaluation.bootstrap import Bootstrap, estimate, show
from lungate_training.evaluation.cases import screen_films
from lungate_training.evaluation.measure import open_pipeline
from lungate_training.evaluation.shortcuts import blanked_model, outside


@click.command()
@data_option(required=True)
@repository_option
@click.option("--source", default="cohen", show_default=True)
@click.option("--split", default="test", show_default=True)
def main(data, repository, source, split):
    pipeline = open_pipeline(repository, None)
    head = pipeline.release.heads.classes
    films = [film for film in load_films(data) if film.source == source and film.label in (head.target, head.lookalike)]
    train, test = (
        screen_films([film for film in films if film.split == name], pipeline).cases for name in ("train", split)
    )
    control = blanked_model().fit(outside(train), [case.film.label == head.target for case in train])
    served = np.array([case.scores.probability for case in test])
    scores = {"The served probability": served, "The lungs blanked": control.predict_proba(outside(test))[:, 1]}
    if head.given_opacity:
        scores["Given opacity"] = served / [case.scores.findings["lung_opacity"].probability for case in test]

    positive = np.array([case.film.label == head.target for case in test])
    print(f"{positive.sum()} films of {head.target}, and {(~positive).sum()} of {head.lookalike}")
    bootstrap = Bootstrap([case.film.group for case in test])
    for name, values in scores.items():
        print(f"{name}: AUC {show(estimate(bootstrap.auc(values, positive, ~positive)))}")


if __name__ == "__main__":
    main()
