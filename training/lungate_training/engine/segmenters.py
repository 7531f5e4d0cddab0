"""The trained segmenter that prepares the films of another run."""

import logging
from pathlib import Path

import torch

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.inference.local import Session
from lungate.machine import cores
from lungate.releases.model import Input, Role
from lungate.releases.repository import locate
from lungate_training.data.inputs import Segmenter
from lungate_training.engine import checkpoint, runs
from lungate_training.models.recipe import Recipe

log = logging.getLogger(__name__)


def usual_segmenter(recipe: Recipe, folder: Path) -> Path:
    """The run `lung-unet` in this folder, or else the starter's: few sites have lung masks to train their own on."""
    beside = folder / "lung-unet"
    # A model of the lungs is tied to its segmenter, so an unfinished one is an error to report and not to pass over.
    if runs.is_finished(beside) or (recipe.crops and beside.exists()):
        return beside
    repository, release = locate(None, None)
    log.info("Finding the lungs with the segmenter of %s", release.name)
    return repository.verified(release.segmenter)


def open_segmenter(path: Path) -> Segmenter:
    """`path` is a run, or a release's ONNX file."""
    return _from_onnx(path) if path.suffix == ".onnx" else _from_run(path)


def _from_onnx(file: Path) -> Segmenter:
    session = Session(file)

    def segment(image: Array) -> tuple[Array, Array]:
        outputs = session(image)
        if not {"masks", "gate"} <= outputs.keys():
            raise LungateError(f"{file} is no segmenter")
        return outputs["masks"], outputs["gate"]

    wanted = Input(reads="film", size=(session.size, session.size), normalisation="standard")
    return Segmenter(checkpoint.checksum_of(file), wanted, segment, threads=cores())


def _from_run(run: Path) -> Segmenter:
    model, record = checkpoint.load(run)
    if [output.role for output in record.outputs.values()] != [Role.LUNG_MASKS, Role.GATE]:
        raise LungateError(f"{run} is no segmenter")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device).to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def segment(image: Array) -> tuple[Array, Array]:
        masks, gate = model(torch.from_numpy(image[None]).to(device))
        return masks[0].cpu().numpy(), gate[0].cpu().numpy()

    # PyTorch spreads one film over the cores itself.
    checksum, wanted = checkpoint.checksum_of(run), record.recipe.model.input
    return Segmenter(checksum, wanted, segment, threads=1, fingerprints=record.fingerprints or ())
