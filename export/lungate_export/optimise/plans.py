"""TensorRT plans, built from a release's ONNX on the GPU that will serve them. Needs no PyTorch.

A plan suits one GPU model and one TensorRT version, so plans live in a cache and never in the release.
"""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError, ReleaseError
from lungate.files import write_atomically
from lungate.inference import selfcheck
from lungate.inference.backend import Outputs
from lungate.releases import triton_config
from lungate.releases.model import ModelFile
from lungate.releases.repository import Repository


@dataclass(frozen=True)
class Gpu:
    tensorrt: Any  # the module
    name: str
    run: Callable[[bytes, Array], Outputs]  # a plan, on one input

    def key(self, model: ModelFile) -> str:
        return f"{model.sha256}-{re.sub(r'[^A-Za-z0-9.]+', '_', self.name)}-{self.tensorrt.__version__}"


def build(tensorrt: Any, graph: bytes, shape: tuple[int, int, int]) -> bytes:
    """The graph's own types decide the precision."""
    logger = tensorrt.Logger(tensorrt.Logger.ERROR)
    builder = tensorrt.Builder(logger)
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, logger)
    if not parser.parse(graph):
        raise ReleaseError(f"TensorRT cannot read the graph: {parser.get_error(0)}")
    profile, config = builder.create_optimization_profile(), builder.create_builder_config()
    profile.set_shape("image", *((batch, *shape) for batch in (1, 4, 64)))
    config.add_optimization_profile(profile)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise ReleaseError("TensorRT could not build a plan")
    return bytes(plan)


def derive(source: Repository, out: Path, gpu: Gpu) -> list[ModelFile]:
    """Mirror every release's models as plans, under the same names and versions. Returns those that were added."""
    cache = out / "cache"
    cache.mkdir(parents=True, exist_ok=True)
    models = {(model.name, model.version): model for name in source.names() for model in source.release(name).models}
    added = []
    for model in models.values():
        folder, cached = out / "models" / model.name, cache / f"{gpu.key(model)}.plan"
        placed = folder / str(model.version) / "model.plan"
        if placed.exists() and cached.exists() and placed.samefile(cached):
            continue
        if not cached.exists():
            plan = build(gpu.tensorrt, source.verified(model).read_bytes(), model.input.shape)
            # Even an fp32 plan multiplies in TF32.
            selfcheck.check(
                source.graph(model),
                gpu.run(plan, selfcheck.phantom(model.input.shape)),
                selfcheck.TOLERANCE["fp16"],
            )
            write_atomically(cached, plan)
        config = triton_config.make(model, source.model_file(model), gpu=True)
        config.backend, config.platform = "tensorrt", "tensorrt_plan"
        draft = folder / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        (draft / placed.name).hardlink_to(cached)
        write_atomically(folder / triton_config.FILE, triton_config.dumps(config))
        shutil.rmtree(placed.parent, ignore_errors=True)
        draft.rename(placed.parent)
        added.append(model)
    return added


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
        context = engine.create_execution_context()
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
