"""A model's losses on films that it does not learn from. Measuring them changes nothing in the run."""

import copy
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from accelerate import Accelerator
from torch import Tensor

from lungate.errors import LungateError
from lungate_training.data.films import Film
from lungate_training.data.sampling import Sampler
from lungate_training.data.training_set import TrainingSet
from lungate_training.engine.loading import batches
from lungate_training.engine.teachers import Teachers
from lungate_training.models.base import Model
from lungate_training.models.recipe import Recipe
from lungate_training.models.registry import make_sampler, select_films

TOTAL = "loss"  # the sum of a model's named terms
log = logging.getLogger(__name__)


def validation_sampler(recipe: Recipe, learned: TrainingSet, films: Sequence[Film]) -> Sampler | None:
    """It draws from the validation split of `films`, but only from the sources and labels that are learned."""
    kinds, patients = {(film.source, film.label) for film in learned.films}, {film.group for film in learned.films}
    unseen = [film for film in films if film.split == "validation" and film.group not in patients]
    alike = [film for film in unseen if (film.source, film.label) in kinds and not film.refusal]
    try:
        selected = select_films(recipe.model, replace(learned, films=alike, not_frontal=()))
    except LungateError:
        log.warning("The run has no validation curve: the validation split lacks a kind of film that it needs")
        return None
    log.info("Validating on %d films of the validation split", len(selected.films))
    return make_sampler(recipe.model, selected)


@dataclass(frozen=True)
class Validation:
    accelerator: Accelerator
    recipe: Recipe
    model: Model
    sampler: Sampler
    teachers: Teachers

    def losses(self, count: int, progress: float) -> dict[str, float]:
        """Over `count` batches, which hold the same pictures each time."""
        loader = batches(self.recipe, self.sampler, range(count), self.accelerator)
        taught = (batch | self.teachers.answers(batch) for batch in loader)
        return measure(self.accelerator, self.model, taught, progress)


@torch.no_grad()
def measure(
    accelerator: Accelerator, model: Model, loader: Iterable[dict[str, Tensor]], progress: float
) -> dict[str, float]:
    model = copy.deepcopy(model).eval()  # a copy, because a GAN's losses update its running statistics
    placed = ({name: tensor.to(accelerator.device) for name, tensor in batch.items()} for batch in loader)
    return mean_losses(accelerator, [model.losses(batch, progress) for batch in placed])


def mean_losses(accelerator: Accelerator, each_batch: Sequence[dict[str, Tensor]]) -> dict[str, float]:
    """The total and then each term, over the batches of every process. So every process must call this."""
    terms = defaultdict(list)
    for losses in each_batch:
        terms[TOTAL].append(torch.stack([loss.float() for loss in losses.values()]).sum())
        for name, loss in losses.items():
            terms[name].append(loss.float())
    return {name: float(accelerator.reduce(torch.stack(each).mean(), "mean")) for name, each in terms.items()}
