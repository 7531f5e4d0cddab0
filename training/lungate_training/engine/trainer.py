"""The one training loop. Accelerate places it on CUDA, in bfloat16 and across `torchrun` processes."""

import logging
import math
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path

import cv2
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, set_seed
from torch import Tensor, nn

from lungate.machine import cores, keep_freed_memory
from lungate.progress import track
from lungate_training.data.films import Film
from lungate_training.data.sampling import Sampler
from lungate_training.data.training_set import TrainingSet
from lungate_training.engine import checkpoint, quantisation, runs, stopping
from lungate_training.engine.curves import Curves
from lungate_training.engine.loading import batches
from lungate_training.engine.optimisers import make_optimiser, make_scheduler
from lungate_training.engine.teachers import Teachers
from lungate_training.engine.trackers import tracking
from lungate_training.engine.validation import Validation, validation_sampler
from lungate_training.models.base import Model
from lungate_training.models.recipe import Recipe
from lungate_training.models.registry import make_sampler, select_films

SAVE_EVERY = 60  # seconds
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


def train(
    accelerator: Accelerator,
    recipe: Recipe,
    data: TrainingSet,
    run: Path,
    *,
    init: Path | None = None,
    teachers: Sequence[Path] = (),
    validation: Sequence[Film] = (),
    log_to: Sequence[str] = (),
) -> None:
    """Train into the folder `run`, from the weights of `init`. It goes on from where an earlier call was stopped.

    The validation curve is measured on the validation split of the films in `validation`. `log_to` names trackers.
    """
    set_seed(recipe.seed)
    data = replace(data, has_teachers=bool(teachers), fine_tunes=bool(init))
    parts = list(stopping.hold_back(data)) if recipe.patience else [data]  # to learn from, and then any to watch
    parts = [select_films(recipe.model, part) for part in parts]
    record = runs.describe(recipe, parts, init, teachers, accelerator.num_processes)
    with accelerator.main_process_first():  # it fills the caches
        runs.claim(run, record)
        if runs.is_finished(run):
            log.info("%s is already trained", run)
            return
        if accelerator.is_main_process:
            runs.report_films(run, parts)
        model = checkpoint.new_network(record, pretrained=not init)
        if init:
            checkpoint.start_from(init, model, new_head=checkpoint.read_record(init).classes != record.classes)
        sampler, early_stopping = make_sampler(recipe.model, parts[0]), None
        if recipe.patience:
            early_stopping = stopping.EarlyStopping(accelerator, model, make_sampler(recipe.model, parts[1]), run)
        unseen = validation_sampler(recipe, parts[0], validation)
    taught_by = Teachers(teachers, record, accelerator)
    validator = Validation(accelerator, recipe, model, unseen, taught_by) if unseen else None
    steps = recipe.steps or recipe.epochs * math.ceil(sampler.epoch_size / (recipe.batch_size * record.processes))
    with ExitStack() as stack:
        trackers = [
            stack.enter_context(tracking(name, run, record.for_release()))
            for name in log_to
            if accelerator.is_main_process
        ]
        curves = Curves(accelerator, run, steps, validator, trackers, runs.saved_points(run))
        _fit(accelerator, recipe, model, sampler, taught_by, early_stopping, curves, run, steps)
    if accelerator.is_main_process:
        if early_stopping:
            checkpoint.start_from(early_stopping.file, model)
        if recipe.for_int8:
            quantisation.round_weights(model)
        runs.finish(run, model, record)
    accelerator.wait_for_everyone()


def _fit(
    accelerator: Accelerator,
    recipe: Recipe,
    model: Model,
    sampler: Sampler,
    teachers: Teachers,
    early_stopping: stopping.EarlyStopping | None,
    curves: Curves,
    run: Path,
    steps: int,
) -> None:
    epoch = max(1, steps // recipe.epochs)
    model.freeze(recipe.frozen)
    done, optimiser = runs.saved_step(run), make_optimiser(recipe, model)
    scheduler = make_scheduler(recipe, optimiser, steps, done)
    objective, optimiser = accelerator.prepare(Objective(model), optimiser)
    if done:
        log.info("Resuming %s at step %d", run, done)
        runs.load_state(accelerator, optimiser, run, done)
    saved_at = time.monotonic()
    loader = batches(recipe, sampler, range(done, steps), accelerator)
    for step, batch in enumerate(track(loader, recipe.name, steps, done=done, show=accelerator.is_main_process), done):
        # Dropout too follows from the step, since Accelerate may fail to restore random states without a word.
        torch.manual_seed(hash((recipe.seed, step, accelerator.process_index)))
        batch |= teachers.answers(batch)
        quantised = recipe.for_int8 and step / steps >= quantisation.FROM
        losses = train_step(accelerator, objective, optimiser, batch, step / steps, quantised=quantised)
        learning_rate = float(scheduler.get_last_lr()[0])
        scheduler.step()
        done = step + 1
        last = done == steps
        if early_stopping and done % epoch == 0:
            waited = early_stopping.epochs_since_best(done // epoch, max(8, epoch // 10), recipe.batch_size)
            if waited >= recipe.patience:
                log.info("%s stops early, with the weights of epoch %d", recipe.name, early_stopping.epoch)
                last = True
        curves.add(done, losses, learning_rate, last=last)
        if last:
            break
        if done % 10 == 0 and _save_is_due(accelerator, saved_at):
            curves.check_finite(done)
            log.info("%s %d/%d  %s", recipe.name, done, steps, curves.summary())
            runs.save_state(accelerator, run, done, curves.points)
            saved_at = time.monotonic()
    log.info("%s %d/%d  %s", recipe.name, done, steps, curves.summary())


def _save_is_due(accelerator: Accelerator, saved_at: float) -> bool:
    """Every process must agree on this, and clocks do not."""
    due = time.monotonic() - saved_at >= SAVE_EVERY
    return bool(accelerator.reduce(torch.tensor(float(due), device=accelerator.device)))


def train_step(
    accelerator: Accelerator,
    objective: nn.Module,
    optimiser: torch.optim.Optimizer,
    batch: dict[str, Tensor],
    progress: float,
    *,
    quantised: bool = False,
) -> dict[str, Tensor]:
    batch = {name: tensor.to(accelerator.device, non_blocking=True) for name, tensor in batch.items()}
    with quantisation.as_in_int8(objective) if quantised else nullcontext():
        losses = objective(batch, progress)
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
