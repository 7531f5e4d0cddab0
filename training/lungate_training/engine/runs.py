"""A run's folder: what it is to hold, the state that it resumes from, and in the end its checkpoint."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from accelerate import Accelerator
from torch.optim import Optimizer

from lungate.errors import LungateError
from lungate.files import write_atomically
from lungate.releases.provenance import code_version
from lungate.releases.repository import same_segmenter
from lungate_training.data.duplicates import FindCopies, near_duplicates
from lungate_training.data.films import count, digest
from lungate_training.data.left_out import log_left_out, write_left_out
from lungate_training.data.training_set import TrainingSet
from lungate_training.engine import checkpoint, curves, stopping, trackers
from lungate_training.engine.checkpoint import Record
from lungate_training.engine.curves import Point
from lungate_training.engine.upgrades import near_duplicates_of_format_1
from lungate_training.models.base import Model
from lungate_training.models.recipe import Recipe

log = logging.getLogger(__name__)
_PLAN = "run.json"
_LEFT_OUT = "left-out.csv"
_POINTS = "curves.json"  # in a saved state


def describe(
    recipe: Recipe, parts: Sequence[TrainingSet], init: Path | None, teachers: Sequence[Path], processes: int
) -> Record:
    """The record of a run that learns from these parts of one training set, or stops early on them."""
    films = [film for part in parts for film in (*part.films, *part.not_frontal)]
    segmenter, counts = parts[0].segmenter, count(films)
    own = [film.fingerprint for film in films] + [film.original.fingerprint for film in films if film.original]
    if recipe.crops:
        own += segmenter.fingerprints
    fingerprints: tuple[bytes, ...] | None = tuple(own)
    for run in [init, *teachers] if init else teachers:
        earlier = checkpoint.read_record(run)
        counts = {source: earlier.films.get(source, {}) | counts.get(source, {}) for source in earlier.films | counts}
        if fingerprints is None or earlier.fingerprints is None:
            fingerprints = None
        else:
            fingerprints += earlier.fingerprints
    return Record(
        recipe=recipe,
        classes=parts[0].classes,
        films=counts,
        data_digest=digest(films),
        segmenter_checksum=segmenter.checksum if recipe.crops else "",
        init_checksum=checkpoint.checksum_of(init),
        teacher_checksums=tuple(map(checkpoint.checksum_of, teachers)),
        processes=processes,
        code_versions=(code_version(),),
        fingerprints=fingerprints,
    )


def is_finished(run: Path) -> bool:
    return (run / checkpoint.FILE).exists()


def saved_step(run: Path) -> int:
    return max((int(state.name.removeprefix("step-")) for state in run.glob("step-*")), default=0)


def has_begun(run: Path) -> bool:
    return is_finished(run) or saved_step(run) > 0


def duplicate_rule(folder: Path) -> FindCopies:
    """The rule under which a run, or an experiment's runs, began. Under another they would not know their films."""
    plans = [plan for plan in folder.rglob(_PLAN) if has_begun(plan.parent)]
    if any(json.loads(plan.read_bytes()).get("format") == 1 for plan in plans):
        return near_duplicates_of_format_1
    return near_duplicates


def claim(run: Path, record: Record) -> None:
    """Take the folder for this run. Another run's work there is never overwritten or built on."""
    if not has_begun(run):
        run.mkdir(parents=True, exist_ok=True)
        for leftover in (stopping.FILE, curves.FILE, trackers.MLFLOW_RUN):
            (run / leftover).unlink(missing_ok=True)
        write_atomically(run / _PLAN, record.model_dump_json(indent=2).encode())
        return
    earlier = checkpoint.read_record(run) if is_finished(run) else _read_plan(run)
    if same_segmenter(earlier.segmenter_checksum, record.segmenter_checksum):
        earlier = earlier.replace(segmenter_checksum=record.segmenter_checksum)
    # Format 1 has no fingerprints, and they follow from the rest. An upgrade of Lungate must not end a run.
    ours, theirs = (each.model_dump(exclude={"fingerprints", "code_versions"}) for each in (record, earlier))
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise LungateError(f"{run} holds a run that differs in {', '.join(differing)}: choose another --out")
    if not is_finished(run) and earlier.code_versions[-1] != code_version():
        plan = json.loads((run / _PLAN).read_bytes())  # it keeps its format, which `duplicate_rule` reads
        plan["code_versions"] = [*earlier.code_versions, code_version()]
        write_atomically(run / _PLAN, json.dumps(plan, indent=2).encode())


def _read_plan(run: Path) -> Record:
    return Record.model_validate_json((run / _PLAN).read_bytes())


def report_films(run: Path, parts: Sequence[TrainingSet]) -> None:
    """Say what the run learns from, and which films it leaves out and why."""
    labels = Counter(film.label or "unlabelled" for part in parts for film in (*part.films, *part.not_frontal))
    by_label = ", ".join(f"{number} {label}" for label, number in sorted(labels.items()))
    log.info("Training on %d films of the training split: %s", labels.total(), by_label)
    left_out = [each for part in parts for each in part.left_out]
    log_left_out(left_out)
    write_left_out(left_out, run / _LEFT_OUT)
    if left_out:
        log.info("%s lists every film that was left out", run / _LEFT_OUT)


def save_state(accelerator: Accelerator, run: Path, step: int, points: list[Point]) -> None:
    draft = run / "saving"
    accelerator.save_state(str(draft))
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        write_atomically(draft / _POINTS, json.dumps(points).encode())
        older = list(run.glob("step-*"))
        draft.rename(run / f"step-{step}")
        for state in older:
            shutil.rmtree(state)
    accelerator.wait_for_everyone()


def saved_points(run: Path) -> list[Point]:
    """The curves up to the saved state. A state of format 1 has none."""
    file = run / f"step-{saved_step(run)}" / _POINTS
    return json.loads(file.read_bytes()) if file.exists() else []


def load_state(accelerator: Accelerator, optimiser: Optimizer, run: Path, step: int) -> None:
    """The learning rates stay the scheduler's: a state of format 1 holds those of the step before."""
    rates = [group["lr"] for group in optimiser.param_groups]
    accelerator.load_state(str(run / f"step-{step}"))
    for group, rate in zip(optimiser.param_groups, rates, strict=True):
        group["lr"] = rate


def finish(run: Path, model: Model, record: Record) -> None:
    checkpoint.save(run, model, record.replace(code_versions=_read_plan(run).code_versions))
    (run / stopping.FILE).unlink(missing_ok=True)
    for state in run.glob("step-*"):
        shutil.rmtree(state)
