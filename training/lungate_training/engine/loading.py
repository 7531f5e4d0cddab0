"""Each step's batch, loaded in the way that suits the device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lungate.machine import cores
from lungate_training.data.sampling import Batch, Sampler
from lungate_training.models.recipe import Recipe


class _Steps(Dataset[dict[str, Tensor]]):
    """Each step's batch follows from the seed, the step and the process, so a resumed run sees the same ones."""

    def __init__(self, recipe: Recipe, sampler: Sampler, process: int) -> None:
        self.recipe, self.sampler, self.process = recipe, sampler, process

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self.recipe.seed, step, self.process])
        return as_tensors(self.sampler.batch(rng, self.recipe.batch_size))


def as_tensors(batch: Batch) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in batch.items()}


def batches(recipe: Recipe, sampler: Sampler, steps: range, accelerator: Accelerator) -> Iterator[dict[str, Tensor]]:
    dataset = _Steps(recipe, sampler, accelerator.process_index)
    if accelerator.device.type == "cuda":
        workers = min(16, max(1, cores() // accelerator.num_processes - 1))
        # Forked, so that the workers share the sampler's films and need not import PyTorch afresh.
        yield from DataLoader(
            dataset, None, sampler=steps, num_workers=workers, pin_memory=True, multiprocessing_context="fork"
        )
        return
    # A loader beside the network would stall its threads. So every core loads a few batches, and then all learn.
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for start in range(0, len(steps), 4):
            yield from list(threads.map(dataset.__getitem__, steps[start : start + 4]))
