"""Sending a run's settings and curves to TensorBoard or MLflow, through Accelerate's trackers."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from accelerate.tracking import GeneralTracker, MLflowTracker, TensorBoardTracker

from lungate.errors import LungateError, how_to_install, without_passwords
from lungate.files import write_atomically
from lungate.releases.provenance import Training

NAMES = ("tensorboard", "mlflow")
MLFLOW_RUN = "mlflow-run.txt"  # its id, so that a resumed run goes on under it
log = logging.getLogger(__name__)


def check_installed(names: Sequence[str]) -> None:
    for name in names:
        if not find_spec(name):
            raise LungateError(f"this needs {name}. {how_to_install('trackers')}")


class Tracker:
    """Once a run is under way, a tracker's failure does not end it."""

    def __init__(self, tracker: GeneralTracker, last_step: float) -> None:
        self._tracker, self._last_step, self._failed = tracker, last_step, False

    def send(self, points: Sequence[dict[str, float]]) -> None:
        """Those that it does not have yet."""
        if self._failed:
            return
        try:
            for point in points:
                if (step := point["step"]) > self._last_step:
                    self._tracker.log({name: value for name, value in point.items() if name != "step"}, step=int(step))
                    self._last_step = step
        except Exception as error:  # each has errors of its own
            self._failed = True
            log.warning("The run goes on without %s, which failed: %s", self._tracker.name, _cause(error))


@contextmanager
def tracking(name: str, run: Path, training: Training) -> Iterator[Tracker]:
    """It is told what a release would say of the run, which names no patient, no film and no path."""
    settings = _flat(training.model_dump(mode="json", exclude={"code_versions"}))
    settings["code_version"] = training.code_versions[-1]
    try:
        if name == "mlflow":
            tracker, last_step = _start_mlflow(run, settings)
        else:
            tracker, last_step = _start_tensorboard(run, settings), 0
    except Exception as error:
        raise LungateError(f"{name} cannot log this run: {_cause(error)}") from error
    status = "FAILED"
    try:
        yield Tracker(tracker, last_step)
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        with suppress(Exception):
            _finish(tracker, status)


def _start_tensorboard(run: Path, settings: dict[str, Any]) -> GeneralTracker:
    """A resumed run sends its curves again from the start, and `purge_step` hides the earlier ones."""
    tracker = TensorBoardTracker("tensorboard", run, purge_step=0)
    tracker.start()
    tracker.log({"settings": "\n".join(f"    {name}: {value}" for name, value in settings.items())}, step=0)
    return tracker


def _start_mlflow(run: Path, settings: dict[str, Any]) -> tuple[GeneralTracker, int]:
    """The tracker, and the last step that MLflow has."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # it is read as MLflow is imported
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # or a wrong address means four minutes of silence
    import mlflow

    file, run_id, last_step = run / MLFLOW_RUN, None, 0
    if file.exists():
        with suppress(mlflow.MlflowException):  # it may be another server now
            client = mlflow.MlflowClient()
            earlier = client.get_run(file.read_text().strip()).info
            if earlier.lifecycle_stage == "active":
                run_id = earlier.run_id
                last_step = max((each.step for each in client.get_metric_history(run_id, "train/loss")), default=0)
    tracker = MLflowTracker("lungate", run_id=run_id, run_name=run.resolve().name)
    tracker.start()
    if not run_id:  # MLflow refuses to change one, and the code's version may have changed
        tracker.store_init_configuration(settings)
        write_atomically(file, f"{tracker.active_run.info.run_id}\n".encode())
    return tracker, last_step


def _finish(tracker: GeneralTracker, status: str) -> None:
    if isinstance(tracker, MLflowTracker):
        import mlflow

        mlflow.end_run(status)  # Accelerate would call any run finished
    else:
        tracker.finish()


def _flat(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Under the names that `--set` takes."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= _flat(value, "" if name == "recipe" else f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def _cause(error: Exception) -> str:
    return without_passwords(str(error)) or type(error).__name__
