"""ONNX Runtime in this process."""

import os
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from lungate.arrays import Array
from lungate.errors import BackendError, ReleaseError
from lungate.inference import selfcheck
from lungate.inference.backend import INPUT, Call, Graph, Outputs
from lungate.inference.runtime import load_onnxruntime
from lungate.machine import cores


class Session:
    """One graph on one thread. Graphs side by side use the cores better than one graph spread over them."""

    def __init__(self, file: Path) -> None:
        onnxruntime = load_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # failures are raised
        self._session: Any = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]
        self.size: int = self._session.get_inputs()[0].shape[-1]

    def __call__(self, image: Array) -> Outputs:
        outputs = self._session.run(self._names, {INPUT: image[None]})
        return {name: values[0] for name, values in zip(self._names, outputs, strict=True)}


class LocalRunner:
    def __init__(self, sessions: dict[str, Session], threads: ThreadPoolExecutor) -> None:
        self._sessions, self._threads = sessions, threads

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        try:
            running = [self._threads.submit(self._sessions[sha256], image) for sha256, image in calls]
            wait(running)  # so that this thread wakes once
            return [each.result() for each in running]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise BackendError("ONNX Runtime failed to run a model") from error

    def refresh(self) -> bool:
        return True


def _give_way() -> None:
    """A network that takes the core from a thread that holds the GIL leaves the other cores idle."""
    if sys.platform == "linux":  # elsewhere, the priority is the whole process's
        os.nice(5)


class LocalBackend:
    def __init__(self) -> None:
        self._loaded: WeakValueDictionary[str, Session] = WeakValueDictionary()  # releases share their graphs
        self._threads = ThreadPoolExecutor(cores(), initializer=_give_way)

    def open(self, graphs: Sequence[Graph]) -> LocalRunner:
        load_onnxruntime()  # here, so that a fault of the installation is not blamed on the release
        with ThreadPoolExecutor(cores()) as threads:
            sessions = dict(zip([graph.sha256 for graph in graphs], threads.map(self._load, graphs), strict=True))
        return LocalRunner(sessions, self._threads)

    def _load(self, graph: Graph) -> Session:
        try:
            session = self._loaded.get(graph.sha256) or Session(graph.file)
            outputs = session(selfcheck.phantom(graph.input_shape))
        except Exception as error:
            raise ReleaseError(f"{graph.name} version {graph.version} does not run: {error}") from error
        selfcheck.check(graph, outputs)
        self._loaded[graph.sha256] = session
        return session
