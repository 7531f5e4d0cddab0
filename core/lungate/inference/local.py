"""ONNX Runtime in this process."""

import os
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import onnxruntime

from lungate.arrays import Array
from lungate.errors import BackendError, ReleaseError
from lungate.inference import selfcheck
from lungate.inference.backend import Call, Outputs
from lungate.machine import cores
from lungate.releases.manifest import ModelFile
from lungate.releases.repository import Repository


class Session:
    """One graph on one thread. Films side by side use the cores better than one film spread over them."""

    def __init__(self, file: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # failures are raised
        self._session: Any = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]
        self.size: int = self._session.get_inputs()[0].shape[-1]

    def __call__(self, image: Array) -> Outputs:
        outputs = self._session.run(self._names, {"image": image[None]})
        return {name: values[0] for name, values in zip(self._names, outputs, strict=True)}


class LocalRunner:
    def __init__(self, sessions: dict[str, Session], threads: ThreadPoolExecutor) -> None:
        self._sessions, self._threads = sessions, threads

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        try:
            return self._threads.submit(lambda: [self._sessions[m.sha256](image) for m, image in calls]).result()
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise BackendError("ONNX Runtime failed to run a model") from error

    def refresh(self) -> bool:
        return True


def _give_way() -> None:
    """A network that takes the core from a thread that holds the GIL leaves the other cores idle."""
    if sys.platform == "linux":  # elsewhere, the priority is the whole process's
        os.nice(5)


class LocalBackend:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._loaded: WeakValueDictionary[str, Session] = WeakValueDictionary()  # releases share their models
        self._threads = ThreadPoolExecutor(cores(), initializer=_give_way)

    def open(self, models: Sequence[ModelFile]) -> LocalRunner:
        with ThreadPoolExecutor(cores()) as threads:
            sessions = dict(zip([model.sha256 for model in models], threads.map(self._load, models), strict=True))
        return LocalRunner(sessions, self._threads)

    def _load(self, model: ModelFile) -> Session:
        file = self._repository.verified(model)
        try:
            session = self._loaded[model.sha256] = self._loaded.get(model.sha256) or Session(file)
            outputs = session(selfcheck.phantom(model.size))
        except Exception as error:
            raise ReleaseError(f"{model.name} version {model.version} does not run: {error}") from error
        selfcheck.check(model, outputs)
        return session
