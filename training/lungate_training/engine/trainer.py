"""The one training loop. Accelerate places it on CUDA, in bfloat16 and across `torchrun` processes."""

import logging
import math
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, set_seed
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from lungate.errors import LungateError
from lungate.machine import cores, keep_freed_memory
from lungate.progress import track
from lungate_training.data.films import Film, count, digest
from lungate_training.engine import checkpoint, stopping
from lungate_training.models.base import Lessons, Model, TrainingSet
from lungate_training.models.recipe import Recipe

log = logging.getLogger(__name__)


def start() -> Accelerator:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    cv2.setNumThreads(0)  # its pictures are small, and its threads would spin against PyTorch's
    keep_freed_memory(2**31 - 1)
    cuda = torch.cuda.is_available()
    native = torch.cuda.is_bf16_supported(including_emulation=False) if cuda else torch.cpu._is_avx512_bf16_supported()
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(cores())
    phases = DistributedDataParallelKwargs(find_unused_parameters=True)  # a GAN and its encoder train in turn
    return Accelerator(cpu=not cuda, mixed_precision="bf16" if native else "no", kwargs_handlers=[phases])


def train(accelerator: Accelerator, recipe: Recipe, data: TrainingSet, run: Path, *, save_every: float = 60) -> None:
    """Train into the folder `run`, going on from where an earlier call was interrupted."""
    set_seed(recipe.seed)
    with accelerator.main_process_first():  # it fills the caches
        lessons, *watched = map(recipe.model.lessons, stopping.hold_back(data) if recipe.patience else [data])
        films = [film for each in (lessons, *watched) for film in each.films]
        record = checkpoint.Record(
            recipe=recipe,
            classes=data.classes,
            films=_with_inherited(count(films), data.init),
            data_digest=digest(films),
            segmenter_checksum=checkpoint.checksum_of(data.segmenter if recipe.crops else None),
            init_checksum=checkpoint.checksum_of(data.init),
            processes=accelerator.num_processes,
            fingerprints=_fingerprints(films, data.init, data.segmenter if recipe.crops else None),
        )
        if _is_finished(run, record):
            log.info("%s is already trained", run)
            return
        model = recipe.model.build(data.classes, pretrained=not data.init)
        if data.init:
            checkpoint.start_from(data.init, model)
    stopper = stopping.Stopper(accelerator, model, watched[0], run) if watched else None
    _fit(accelerator, recipe, model, lessons, stopper, run, save_every)
    if accelerator.is_main_process:
        if stopper:
            checkpoint.start_from(stopper.file, model)
        checkpoint.save(run, model, record)
        (run / stopping.FILE).unlink(missing_ok=True)
        for state in run.glob("step-*"):
            shutil.rmtree(state)
    accelerator.wait_for_everyone()


def _fit(
    accelerator: Accelerator,
    recipe: Recipe,
    model: Model,
    lessons: Lessons,
    stopper: stopping.Stopper | None,
    run: Path,
    save_every: float,
) -> None:
    steps = recipe.steps or recipe.epochs * math.ceil(lessons.epoch / (recipe.batch_size * accelerator.num_processes))
    epoch = max(1, steps // recipe.epochs)
    model.freeze(recipe.frozen)
    objective, optimiser = accelerator.prepare(Objective(model), make_optimiser(recipe, model))
    rates = [group["lr"] for group in optimiser.param_groups]
    done = max((int(state.name.removeprefix("step-")) for state in run.glob("step-*")), default=0)
    if done:
        log.info("Resuming %s at step %d", run, done)
        accelerator.load_state(str(run / f"step-{done}"))
    recent, saved_at = defaultdict(list), time.monotonic()
    loader = batches(recipe, lessons, range(done, steps), accelerator)
    for step, batch in enumerate(track(loader, recipe.name, steps, done=done, show=accelerator.is_main_process), done):
        # Dropout too follows from the step, since Accelerate may fail to restore random states without a word.
        torch.manual_seed(hash((recipe.seed, step, accelerator.process_index)))
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * pace(recipe.schedule, step, steps)
        for name, loss in train_step(accelerator, objective, optimiser, batch, step / steps).items():
            recent[name].append(loss)
        done = step + 1
        if stopper and done % epoch == 0:
            if stopper.epochs_since_best(done // epoch, max(8, epoch // 10), recipe.batch_size) >= recipe.patience:
                log.info("%s stops early, with the weights of epoch %d", recipe.name, stopper.epoch)
                break
            model.freeze(recipe.frozen)
        if done % 10 == 0 and done < steps:
            # Every process must agree on whether to save, and clocks do not.
            due = torch.tensor(float(time.monotonic() - saved_at >= save_every), device=accelerator.device)
            if accelerator.reduce(due):
                _report(recipe, done, steps, recent)
                _save_state(accelerator, run, done)
                saved_at = time.monotonic()
    _report(recipe, done, steps, recent)


def train_step(
    accelerator: Accelerator,
    objective: nn.Module,
    optimiser: torch.optim.Optimizer,
    batch: dict[str, Tensor],
    progress: float,
) -> dict[str, Tensor]:
    losses = objective(
        {name: tensor.to(accelerator.device, non_blocking=True) for name, tensor in batch.items()}, progress
    )
    accelerator.backward(sum(losses.values()))
    optimiser.step()
    optimiser.zero_grad()
    return {name: loss.detach() for name, loss in losses.items()}


class Objective(nn.Module):
    """Puts the losses in `forward`, which is the call that DDP and autocast wrap."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model.to(memory_format=torch.channels_last)

    def forward(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        return self.model.losses(batch, progress)


def make_optimiser(recipe: Recipe, model: Model) -> torch.optim.Optimizer:
    groups, decay = model.parameter_groups(recipe.learning_rate), recipe.weight_decay
    match recipe.optimiser:
        case "adamw":
            return torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        case "adam":  # with the short memory that GANs need
            return torch.optim.Adam(groups, betas=(0.5, 0.999), weight_decay=decay, fused=True)
        case "rmsprop":
            return torch.optim.RMSprop(groups, alpha=0.9, weight_decay=decay)
        case "sgd":
            return torch.optim.SGD(groups, momentum=0.9, weight_decay=decay)


class _Steps(Dataset[dict[str, Tensor]]):
    """Each step's batch follows from the seed, the step and the process, so a resumed run sees the same ones."""

    def __init__(self, recipe: Recipe, lessons: Lessons, process: int) -> None:
        self.recipe, self.lessons, self.process = recipe, lessons, process

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        batch = self.lessons.batch(
            np.random.default_rng([self.recipe.seed, step, self.process]), self.recipe.batch_size
        )
        return {name: torch.from_numpy(array) for name, array in batch.items()}


def batches(recipe: Recipe, lessons: Lessons, steps: range, accelerator: Accelerator) -> Iterator[dict[str, Tensor]]:
    dataset = _Steps(recipe, lessons, accelerator.process_index)
    if accelerator.device.type == "cuda":
        workers = min(8, max(1, cores() // accelerator.num_processes - 1))
        yield from DataLoader(dataset, None, sampler=steps, num_workers=workers, pin_memory=True)
        return
    # A loader beside the network would stall its threads. So every core loads a few batches, and then all learn.
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for start in range(0, len(steps), 4):
            yield from list(threads.map(dataset.__getitem__, steps[start : start + 4]))


def pace(schedule: str, step: int, steps: int) -> float:
    """The share of the learning rate that a step takes."""
    if schedule == "cosine":
        return min(1.0, (step + 1) / (0.05 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
    return 0.5 ** (5 * step // steps) if schedule == "halving" else 1.0


def _with_inherited(films: dict[str, dict[str, int]], init: Path | None) -> dict[str, dict[str, int]]:
    earlier = checkpoint.read_record(init).films if init else {}
    return {source: earlier.get(source, {}) | films.get(source, {}) for source in earlier | films}


def _fingerprints(films: list[Film], init: Path | None, segmenter: Path | None) -> tuple[bytes, ...] | None:
    found = [film.fingerprint for film in films] + [film.original.fingerprint for film in films if film.original]
    if init:
        if (inherited := checkpoint.read_record(init).fingerprints) is None:
            return None
        found += inherited
    if segmenter and segmenter.suffix != ".onnx":
        found += checkpoint.read_record(segmenter).fingerprints or ()
    return tuple(found)


def _is_finished(run: Path, record: checkpoint.Record) -> bool:
    """Claim the folder for this run. Another run's work there is never overwritten or built on."""
    run.mkdir(parents=True, exist_ok=True)
    claim, finished = run / "run.json", (run / checkpoint.FILE).exists()
    if finished or any(run.glob("step-*")):
        earlier = checkpoint.read_record(run) if finished else checkpoint.Record.model_validate_json(claim.read_bytes())
        if differing := [name for name, value in record if name != "fingerprints" and value != getattr(earlier, name)]:
            raise LungateError(f"{run} holds a run that differs in {', '.join(differing)}: choose another --out")
    else:
        (run / stopping.FILE).unlink(missing_ok=True)
        claim.write_text(record.model_dump_json(indent=2))
    return finished


def _report(recipe: Recipe, step: int, steps: int, recent: dict[str, list[Tensor]]) -> None:
    means = {name: float(torch.stack(losses).mean()) for name, losses in recent.items()}
    recent.clear()
    if not all(map(math.isfinite, means.values())):
        raise LungateError(f"{recipe.name} diverged by step {step}: lower its learning_rate")
    log.info("%s %d/%d  %s", recipe.name, step, steps, "  ".join(f"{k} {v:.4f}" for k, v in means.items()))


def _save_state(accelerator: Accelerator, run: Path, step: int) -> None:
    draft = run / "saving"
    accelerator.save_state(str(draft))
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        older = list(run.glob("step-*"))
        draft.rename(run / f"step-{step}")
        for state in older:
            shutil.rmtree(state)
    accelerator.wait_for_everyone()
