"""The trained segmenter that prepares the films of another run."""

import logging
from pathlib import Path

import torch

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.inference.local import Session
from lungate.machine import cores
from lungate.pipeline.attributes import Attribute
from lungate.pipeline.preprocess import Segmentation
from lungate.releases.model import Input
from lungate.releases.repository import locate
from lungate_training.data.inputs import Segmenter
from lungate_training.engine import checkpoint, runs
from lungate_training.models.recipe import Recipe
from lungate_training.models.segmenter.config import SegmenterConfig

log = logging.getLogger(__name__)


def usual_segmenter(recipe: Recipe, folder: Path) -> Path:
    """The run `lung-unet` or `segmenter` in this folder, or else the starter's, since few sites have lung masks."""
    for beside in (folder / "lung-unet", folder / "segmenter"):
        # A model of the lungs is tied to its segmenter, so an unfinished one is an error and not one to pass over.
        if runs.is_finished(beside) or (recipe.crops and beside.exists()):
            return beside
    repository, release = locate(None, None)
    log.info("Finding the lungs with the segmenter of %s", release.name)
    return repository.verified(release.segmenter)


def open_segmenter(path: Path) -> Segmenter:
    """`path` is a run, or a release's ONNX file."""
    return _from_onnx(path) if path.suffix == ".onnx" else _from_run(path)


def _segmentation(outputs: dict[str, Array]) -> Segmentation:
    attributes = dict(zip(Attribute, outputs["attributes"].tolist(), strict=True)) if "attributes" in outputs else {}
    return Segmentation(outputs["masks"], outputs["gate"], {str(name): value for name, value in attributes.items()})


def _from_onnx(file: Path) -> Segmenter:
    session = Session(file)

    def segment(image: Array) -> Segmentation:
        outputs = session(image)
        if not {"masks", "gate"} <= outputs.keys():
            raise LungateError(f"{file} is no segmenter")
        return _segmentation(outputs)

    wanted = Input(reads="film", size=(session.size, session.size), normalisation="standard")
    return Segmenter(checkpoint.checksum_of(file), wanted, segment, threads=cores())


def _from_run(run: Path) -> Segmenter:
    model, record = checkpoint.load(run)
    if not isinstance(record.recipe.model, SegmenterConfig):
        raise LungateError(f"{run} is no segmenter")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device).to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def segment(image: Array) -> Segmentation:
        outputs = model(torch.from_numpy(image[None]).to(device))
        return _segmentation({name: each[0].cpu().numpy() for name, each in zip(record.outputs, outputs, strict=True)})

    # PyTorch spreads one film over the cores itself.
    checksum, wanted = checkpoint.checksum_of(run), record.recipe.model.input
    return Segmenter(checksum, wanted, segment, threads=1, fingerprints=record.fingerprints or ())
