"""Two small networks, trained on few sources or on all, and tested on either."""

from collections.abc import Iterator, Sequence

from lungate_training.data.films import Film
from lungate_training.evaluation.bootstrap import estimate, show
from lungate_training.evaluation.tables import Table
from lungate_training.experiments import rates
from lungate_training.experiments.experiment import CLASSES, UNSEEN, Experiment, bootstrap_of
from lungate_training.experiments.trained import TrainedModel

SIZES = (512, 768, 1024, 1536)
BATCHES = {"model-a": (32, 32, 32, 16), "model-b": (32, 8, 4, 2)}
# Trained on, tested on, and the paper's balanced accuracy for each model at each size.
CASES = {
    "1": (1, 1, {"model-a": (0.891, 0.919, 0.884, 0.911), "model-b": (0.900, 0.906, 0.848, 0.972)}),
    "2": (1, 3, {"model-a": (0.679, 0.712, 0.681, 0.702), "model-b": (0.695, 0.703, 0.678, 0.757)}),
    "3": (2, 2, {"model-a": (0.780, 0.786, 0.786, 0.827), "model-b": (0.776, 0.773, 0.836, 0.825)}),
    "4": (2, 3, {"model-a": (0.774, 0.792, 0.836, 0.844), "model-b": (0.767, 0.767, 0.793, 0.824)}),
    "proposed": (3, 3, {"model-a": (0.796, 0.845, 0.809, 0.830), "model-b": (0.781, 0.841, 0.786, 0.877)}),
}
VIEWS = {
    "Finding": (["covid", "pneumonia"], (0.910, 0.911, 0.086, 0.910, 0.910, 0.910, 0.820)),
    "COVID": (["covid"], (0.984, 0.894, 0.168, 0.987, 0.985, 0.986, 0.972)),
}


def run(experiment: Experiment) -> Iterator[Table]:
    main = {label: experiment.main_source(label) for label in CLASSES}

    def sets(films: Sequence[Film]) -> dict[int, list[Film]]:
        """One source for each class; every class of those sources; every source."""
        ones = [film for film in films if main.get(film.label) == film.source]
        return {1: ones, 2: [film for film in films if film.source in main.values()], 3: list(films)}

    learned, tested, rows = sets(experiment.training), sets(experiment.split("test")), []
    for name in BATCHES:
        for at, size in enumerate(SIZES[:1] if experiment.quick else SIZES):
            recipe, stem = experiment.recipe(name), name
            if not experiment.quick:
                recipe = recipe.replace(batch_size=BATCHES[name][at]).replace_in_model(size=size)
                stem = f"{name}-{size}"
            runs = {which: experiment.train(recipe, f"{stem}/set-{which}", films=learned[which]) for which in learned}
            unseen = {which: experiment.unseen(trained) for which, trained in runs.items()}
            for case, (on, against, paper) in CASES.items():
                ours = balanced_accuracy(runs[on], tested[against])
                rows.append([stem, f"{case}: set {on} to {against}", f"{paper[name][at]:.3f}", ours, *unseen[on]])
    plain = experiment.train(recipe.replace_in_model(augmentation="none"), f"{stem}/plain", films=learned[3])
    rows.append(
        [stem, "proposed, not augmented", "lower", balanced_accuracy(plain, tested[3]), *experiment.unseen(plain)]
    )
    best = experiment.train(experiment.recipe("whole-film"))
    rows.append(["whole-film", "set 3 to 3", "0.877", balanced_accuracy(best, tested[3]), *experiment.unseen(best)])
    yield Table("Balanced accuracy over three classes", ["Recipe", "Case", "Paper", "Here", *UNSEEN], rows)

    matrix, rows = rates.confusion(*runs[3].answers(tested[3]), len(CLASSES)), []
    for view, (positives, figures) in VIEWS.items():
        found = rates.binary_view(matrix, [runs[3].model.head_indices[label] for label in positives])
        rows += [[f"{view}, paper", *(f"{figure:.3f}" for figure in figures)]]
        rows += [[f"{view}, here", *(f"{figure:.3f}" for figure in found.values())]]
    yield Table(f"The binary views of {stem}", ["", *(key.capitalize() for key in found)], rows)


def balanced_accuracy(trained: TrainedModel, films: Sequence[Film]) -> str:
    return show(estimate(bootstrap_of(films).balanced_accuracy(*trained.answers(films), len(CLASSES))))
