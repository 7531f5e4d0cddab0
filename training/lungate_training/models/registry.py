"""Every kind of model. A new kind needs a folder beside this file, and an entry in `KINDS`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lungate_training.data.sampling import Sampler
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.base import Model
from lungate_training.models.classifier.batches import ClassifierSampler
from lungate_training.models.classifier.config import ClassifierConfig
from lungate_training.models.classifier.network import Classifier
from lungate_training.models.classifier.recipes import recipes as classifier_recipes
from lungate_training.models.config import ModelConfig
from lungate_training.models.cyclegan.batches import CycleganSampler
from lungate_training.models.cyclegan.config import CycleganConfig
from lungate_training.models.cyclegan.network import Cyclegan
from lungate_training.models.cyclegan.recipes import recipes as cyclegan_recipes
from lungate_training.models.findings.batches import FindingsSampler
from lungate_training.models.findings.config import FindingsConfig
from lungate_training.models.findings.network import Findings
from lungate_training.models.findings.recipes import recipes as findings_recipes
from lungate_training.models.opacity.batches import OpacitySampler
from lungate_training.models.opacity.config import OpacityConfig
from lungate_training.models.opacity.network import Opacity
from lungate_training.models.opacity.recipes import recipes as opacity_recipes
from lungate_training.models.randgan.batches import RandganSampler
from lungate_training.models.randgan.config import RandganConfig
from lungate_training.models.randgan.network import Randgan
from lungate_training.models.randgan.recipes import recipes as randgan_recipes
from lungate_training.models.recipe import Recipe
from lungate_training.models.segmenter.batches import SegmenterSampler
from lungate_training.models.segmenter.config import SegmenterConfig
from lungate_training.models.segmenter.network import Segmenter
from lungate_training.models.segmenter.recipes import recipes as segmenter_recipes


@dataclass(frozen=True)
class Kind:
    config: type[ModelConfig]
    network: Callable[[Any, Sequence[str], bool], Model]  # from the config, the classes, and whether it is pretrained
    sampler: type[Sampler]
    recipes: Callable[[bool], Iterator[Recipe]]  # at their own scale, or at a quick one that fits two cores


KINDS = {
    "segmenter": Kind(SegmenterConfig, Segmenter, SegmenterSampler, segmenter_recipes),
    "classifier": Kind(ClassifierConfig, Classifier, ClassifierSampler, classifier_recipes),
    "findings": Kind(FindingsConfig, Findings, FindingsSampler, findings_recipes),
    "opacity": Kind(OpacityConfig, Opacity, OpacitySampler, opacity_recipes),
    "randgan": Kind(RandganConfig, Randgan, RandganSampler, randgan_recipes),
    "cyclegan": Kind(CycleganConfig, Cyclegan, CycleganSampler, cyclegan_recipes),
}


def recipes(quick: bool = False) -> dict[str, Recipe]:
    return {recipe.name: recipe for kind in KINDS.values() for recipe in kind.recipes(quick)}


def make_recipe(name: str, quick: bool = False, settings: Sequence[str] = ()) -> Recipe:
    return recipes(quick)[name].changed(settings)


def make_network(config: ModelConfig, classes: Sequence[str], *, pretrained: bool = False) -> Model:
    return KINDS[config.kind].network(config, classes, pretrained)


def select_films(config: ModelConfig, data: TrainingSet) -> TrainingSet:
    return KINDS[config.kind].sampler.select(config, data)


def make_sampler(config: ModelConfig, selected: TrainingSet) -> Sampler:
    return KINDS[config.kind].sampler(config, selected)
