"""TensorRT plans, built from a release's ONNX on the GPU that will serve them. Needs no PyTorch.

A plan suits one GPU model and one TensorRT version, so plans live in a cache and never in the release.
"""

import logging
import re
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError, ReleaseError
from lungate.files import write_atomically
from lungate.inference import selfcheck
from lungate.inference.backend import Outputs
from lungate.inference.batches import MAX_BATCH
from lungate.releases import triton_config
from lungate.releases.model import ModelFile
from lungate.releases.repository import Repository

log = logging.getLogger(__name__)

_SETTINGS = 2  # raise it with any change to `build`, so that no cached plan is taken for one of the new kind
_USUAL_BATCH = 16  # TensorRT picks its kernels for this size


@dataclass(frozen=True)
class Gpu:
    tensorrt: Any  # the module
    name: str
    run: Callable[[bytes, Array], Outputs]  # a plan, on one input
    failures: set[str] = field(default_factory=set)  # those that were reported, and are not tried again

    def key(self, model: ModelFile) -> str:
        return f"{model.sha256}-{re.sub(r'[^A-Za-z0-9.]+', '_', self.name)}-{self.tensorrt.__version__}-{_SETTINGS}"


def build(tensorrt: Any, graph: bytes, shape: tuple[int, int, int]) -> bytes:
    """The graph's own types decide the precision."""
    logger = tensorrt.Logger(tensorrt.Logger.ERROR)
    builder = tensorrt.Builder(logger)
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, logger)
    if not parser.parse(graph):
        raise ReleaseError(f"TensorRT cannot read the graph: {parser.get_error(0)}")
    profile, config = builder.create_optimization_profile(), builder.create_builder_config()
    profile.set_shape("image", *((batch, *shape) for batch in (1, _USUAL_BATCH, MAX_BATCH)))
    config.add_optimization_profile(profile)
    config.clear_flag(tensorrt.BuilderFlag.TF32)  # by default, even an fp32 graph would multiply in 10 bits
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise ReleaseError("TensorRT could not build a plan")
    return bytes(plan)


def derive(source: Repository, out: Path, gpu: Gpu) -> list[ModelFile]:
    """Mirror every release's models as plans, under the same names and versions. Returns those that were added.

    A model that cannot be built is reported and left out, so that the other releases are still served.
    """
    for folder in ("cache", "models"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    models: dict[tuple[str, int], ModelFile] = {}
    names, all_read = source.names(), True
    for name in names:
        try:
            models |= {(model.name, model.version): model for model in source.release(name).models}
        except ReleaseError as error:
            all_read = False
            _report(gpu, name, f"The release {name} gets no plans: {error}")
    added = []
    for model in models.values():
        try:
            if gpu.key(model) not in gpu.failures and _place(source, model, out, gpu):
                added.append(model)
        except LungateError as error:
            _report(gpu, gpu.key(model), f"{model.name} version {model.version} gets no plan: {error}")
    if names and all_read:  # else there is no telling which plans are needed
        _prune(out, models.values())
    return added


def _report(gpu: Gpu, what: str, words: str) -> None:
    if what not in gpu.failures:
        gpu.failures.add(what)
        log.warning("%s", words)


def _place(source: Repository, model: ModelFile, out: Path, gpu: Gpu) -> bool:
    """Put the model's plan where Triton looks for it. Returns False if it was there already."""
    folder, cached = out / "models" / model.name, out / "cache" / f"{gpu.key(model)}.plan"
    placed = folder / str(model.version) / "model.plan"
    if placed.exists() and cached.exists() and placed.samefile(cached):
        return False
    graph = source.graph(model)
    if not cached.exists():
        plan = build(gpu.tensorrt, graph.file.read_bytes(), graph.input_shape)
        selfcheck.check(graph, gpu.run(plan, selfcheck.phantom(graph.input_shape)))
        write_atomically(cached, plan)
    config = triton_config.make(model, graph.file, gpu=True)
    config.backend, config.platform = "tensorrt", "tensorrt_plan"
    config.ClearField("optimization")  # those options are ONNX Runtime's
    draft = folder / ".draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    (draft / placed.name).hardlink_to(cached)
    write_atomically(folder / triton_config.FILE, triton_config.dumps(config))
    shutil.rmtree(placed.parent, ignore_errors=True)
    draft.rename(placed.parent)
    return True


def _prune(out: Path, needed: Collection[ModelFile]) -> None:
    """Delete the plans of models that no release has any more."""
    places = {out / "models" / model.name / str(model.version) for model in needed}
    for plan in list(out.glob("models/*/*/model.plan")):
        if plan.parent not in places:
            shutil.rmtree(plan.parent)
            if not any(plan.parents[1].glob("*/model.plan")):
                shutil.rmtree(plan.parents[1])
    checksums = {model.sha256 for model in needed}
    for plan in list(out.glob("cache/*.plan")):
        if plan.name.partition("-")[0] not in checksums:
            plan.unlink()


def this_gpu() -> Gpu:
    try:
        tensorrt, cuda = import_module("tensorrt"), import_module("cuda.bindings.runtime")
    except ImportError as error:
        raise LungateError(
            f"plans are built in the Triton image, which has TensorRT; {error.name} is missing here"
        ) from error

    def call(function: Any, *arguments: Any) -> Any:
        status, *values = function(*arguments)
        if int(status):
            raise LungateError(f"CUDA failed in {function.__name__}: {status.name}")
        return values[0] if values else None

    def run(plan: bytes, image: Array) -> Outputs:
        runtime = tensorrt.Runtime(tensorrt.Logger(tensorrt.Logger.ERROR))
        engine = runtime.deserialize_cuda_engine(plan)
        context = None if engine is None else engine.create_execution_context()
        if context is None:
            raise ReleaseError("TensorRT built a plan that it cannot load on this GPU")
        context.set_input_shape("image", (1, *image.shape))
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        host = {name: np.zeros(tuple(context.get_tensor_shape(name)), np.float32) for name in names}
        host["image"][0] = image
        device = {name: call(cuda.cudaMalloc, array.nbytes) for name, array in host.items()}
        try:
            either_way = cuda.cudaMemcpyKind.cudaMemcpyDefault
            call(cuda.cudaMemcpy, device["image"], host["image"].ctypes.data, host["image"].nbytes, either_way)
            if not context.execute_v2([device[name] for name in names]):
                raise ReleaseError("TensorRT could not run a plan")
            for name, array in host.items():
                call(cuda.cudaMemcpy, array.ctypes.data, device[name], array.nbytes, either_way)
        finally:
            for pointer in device.values():
                cuda.cudaFree(pointer)
        return {name: array[0] for name, array in host.items()}

    device = call(cuda.cudaGetDeviceProperties, 0)
    return Gpu(tensorrt, f"{bytes(device.name).rstrip(bytes(1)).decode()} sm{device.major}{device.minor}", run)
