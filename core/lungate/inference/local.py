"""ONNX Runtime in this process, on its processors or on an NVIDIA GPU."""

import os
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from lungate.arrays import Array
from lungate.errors import BackendError, LungateError, ReleaseError
from lungate.inference import selfcheck
from lungate.inference.backend import INPUT, Call, Graph, Outputs
from lungate.inference.batches import GPU_BATCH_SIZES, Batch, make_batches, split_outputs
from lungate.inference.runtime import load_onnxruntime
from lungate.machine import cores

CUDA = "CUDAExecutionProvider"


def _options() -> Any:
    options = load_onnxruntime().SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # else each graph keeps the memory of its largest batch, for no gain in speed
    options.log_severity_level = 4  # failures are raised
    return options


class Session:
    """One graph on one core. Graphs side by side use the cores better than one graph spread over them."""

    batch_sizes: Sequence[int] = (1, 2, 3, 4)  # a larger batch gains little more, and takes more memory
    warm_up_sizes: Sequence[int] = (1,)

    def __init__(self, file: Path) -> None:
        self._session: Any = load_onnxruntime().InferenceSession(file, _options(), ["CPUExecutionProvider"])
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]
        self.input_shape: list[Any] = self._session.get_inputs()[0].shape  # the batch axis is a name
        self.size: int = self.input_shape[-1]

    def run(self, images: Array, outputs: Sequence[str]) -> dict[str, Array]:
        return dict(zip(outputs, self._session.run(outputs, {INPUT: images}), strict=True))

    def __call__(self, image: Array) -> Outputs:
        """Every output, for one image."""
        return {name: values[0] for name, values in self.run(image[None], self.outputs).items()}


class CudaSession:
    """One graph on the GPU, loaded once for each batch size, since ONNX Runtime plans anew whenever a size changes."""

    batch_sizes = warm_up_sizes = GPU_BATCH_SIZES

    def __init__(self, file: Path, precision: str) -> None:
        on_processor = Session(file)
        self.outputs = on_processor.outputs
        # TF32, the default, rounds an fp32 graph's products to 10 bits. An fp16 graph has no use for the option.
        provider = CUDA, {} if precision == "fp16" else {"use_tf32": "0"}
        self._sessions = {}
        for size in self.batch_sizes:
            options = _options()
            if isinstance(axis := on_processor.input_shape[0], str):
                options.add_free_dimension_override_by_name(axis, size)
            session = load_onnxruntime().InferenceSession(file, options, [provider], enable_fallback=False)
            if CUDA not in session.get_providers():  # it would run on the processor, and say so only in its log
                raise LungateError("ONNX Runtime could not load CUDA and cuDNN: check that they are installed")
            self._sessions[size] = session

    def run(self, images: Array, outputs: Sequence[str]) -> dict[str, Array]:
        return dict(zip(outputs, self._sessions[len(images)].run(outputs, {INPUT: images}), strict=True))


class LocalRunner:
    def __init__(self, sessions: dict[str, Session | CudaSession], threads: ThreadPoolExecutor) -> None:
        self._sessions, self._threads = sessions, threads
        self._sizes = {sha256: session.batch_sizes for sha256, session in sessions.items()}
        self.wants_batches = any(isinstance(session, CudaSession) for session in sessions.values())

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        batches = make_batches(calls, self._sizes)
        # Graphs run side by side on a GPU, and for a lone film. With more films, the cores are busy already.
        is_lone = len(calls) == len({call.sha256 for call in calls})
        try:
            if len(batches) > 1 and (is_lone or self.wants_batches):
                running = [self._threads.submit(self._run, batch) for batch in batches]
                wait(running)  # so that this thread wakes once
                outputs = [each.result() for each in running]
            else:
                outputs = [self._run(batch) for batch in batches]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise BackendError("ONNX Runtime failed to run a model") from error
        return split_outputs(batches, outputs)

    def refresh(self) -> bool:
        return True

    def _run(self, batch: Batch) -> dict[str, Array]:
        return self._sessions[batch.sha256].run(batch.images, batch.outputs)


def _give_way() -> None:
    """A network that takes the core from a thread that holds the GIL leaves the other cores idle."""
    if sys.platform == "linux":  # elsewhere, the priority is the whole process's
        os.nice(5)


def has_cuda() -> bool:
    """Whether this build of ONNX Runtime can use an NVIDIA GPU. There may still be none."""
    return CUDA in load_onnxruntime().get_available_providers()


class LocalBackend:
    def __init__(self, *, cuda: bool = False) -> None:
        self._cuda = cuda
        self._loaded: WeakValueDictionary[str, Session | CudaSession] = WeakValueDictionary()  # releases share graphs
        self._threads = ThreadPoolExecutor(cores(), initializer=_give_way)

    def open(self, graphs: Sequence[Graph]) -> LocalRunner:
        onnxruntime = load_onnxruntime()  # here, so that a fault of the installation is not blamed on the release
        if self._cuda:
            if not has_cuda():
                raise LungateError("CUDA needs the package onnxruntime-gpu, in place of onnxruntime")
            onnxruntime.preload_dlls()  # finds CUDA and cuDNN where pip has put them
        with ThreadPoolExecutor(1 if self._cuda else cores()) as threads:
            sessions = dict(zip([graph.sha256 for graph in graphs], threads.map(self._load, graphs), strict=True))
        return LocalRunner(sessions, self._threads)

    def _load(self, graph: Graph) -> Session | CudaSession:
        """The self-check is the warm-up too."""
        phantom = selfcheck.phantom(graph.input_shape)
        try:
            session = self._loaded.get(graph.sha256)
            if session is None:
                session = CudaSession(graph.file, graph.precision) if self._cuda else Session(graph.file)
            batches = [session.run(np.stack([phantom] * size), session.outputs) for size in session.warm_up_sizes]
        except LungateError:
            raise
        except Exception as error:
            raise ReleaseError(f"{graph.name} version {graph.version} does not run: {error}") from error
        for outputs in batches:
            selfcheck.check(graph, {name: values[-1] for name, values in outputs.items()})
        self._loaded[graph.sha256] = session
        return session
