"""Each model's config.pbtxt."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as pb

from lungate.errors import ReleaseError
from lungate.inference.batches import GPU_BATCH_SIZES, MAX_BATCH
from lungate.inference.runtime import load_onnxruntime
from lungate.releases.model import ModelFile, Role

FILE = "config.pbtxt"
_CPU_BATCH = 16  # larger batches are split, so that both instances get a share
# ONNX Runtime plans a RANDGAN anew at each change of batch size, which takes 35 times as long as running it.
_ANOMALY_BATCH_SIZES: Sequence[int] = (32,)


def signature(file: Path) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """A graph's inputs and outputs, with their shapes after the batch axis."""
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    for end in (*session.get_inputs(), *session.get_outputs()):
        if (
            end.type != "tensor(float)"
            or isinstance(end.shape[0], int)
            or not all(isinstance(n, int) for n in end.shape[1:])
        ):
            raise ReleaseError(f"{file}: {end.name} is not float32 of a fixed shape behind a batch axis")
    inputs, outputs = (
        {end.name: end.shape[1:] for end in ends} for ends in (session.get_inputs(), session.get_outputs())
    )
    return inputs, outputs


def make(model: ModelFile, file: Path, *, gpu: bool) -> Any:
    config = _bare(model.name, file)
    if gpu:
        # The gateway sends only the sizes that are warmed up. Dynamic batching would join those into other sizes.
        config.instance_group.add(kind=pb.ModelInstanceGroup.KIND_GPU, count=1)
        sizes = _ANOMALY_BATCH_SIZES if Role.ANOMALY_SCORE in model.roles else GPU_BATCH_SIZES
        if model.precision == "fp32":  # TF32, the default, rounds products to 10 bits and fails the self-checks
            cuda = config.optimization.execution_accelerators.gpu_execution_accelerator.add(name="cuda")
            cuda.parameters["use_tf32"] = "0"
    else:
        config.instance_group.add(kind=pb.ModelInstanceGroup.KIND_CPU, count=2)
        config.max_batch_size, sizes = _CPU_BATCH, (1,)
        config.dynamic_batching.SetInParent()
        config.parameters["intra_op_thread_count"].string_value = "1"
    for size in sizes:
        warm_up = config.model_warmup.add(name=f"zeros_{size}", batch_size=size)
        for end in config.input:
            warm_up.inputs[end.name].CopyFrom(
                pb.ModelWarmup.Input(data_type=end.data_type, dims=end.dims, zero_data=True)
            )
    return config


def _bare(name: str, file: Path) -> Any:
    """What the graph itself decides."""
    config = pb.ModelConfig(name=name, backend="onnxruntime", max_batch_size=MAX_BATCH)
    config.version_policy.all.SetInParent()  # a request names its version, so old and new serve side by side
    for ends, shapes in zip((config.input, config.output), signature(file), strict=True):
        for end, shape in shapes.items():
            ends.add(name=end, data_type=pb.TYPE_FP32, dims=shape)
    return config


def dumps(config: Any) -> bytes:
    return text_format.MessageToString(config, use_short_repeated_primitives=True).encode()


def read(folder: Path) -> Any:
    try:
        return text_format.Parse((folder / FILE).read_text("utf-8-sig"), pb.ModelConfig())
    except (OSError, ValueError, text_format.ParseError) as error:
        raise ReleaseError(f"{folder / FILE} cannot be read: {error}") from error


def interface(config: Any) -> object:
    """What all versions of one model must share. Sites may tune the rest."""
    ends = [{end.name: (end.data_type, list(end.dims)) for end in ends} for ends in (config.input, config.output)]
    return ends, config.max_batch_size > 0


def check(folder: Path, file: Path) -> None:
    """Triton's own backend would refuse these at load time, which is too late."""
    config = read(folder)
    if config.name != folder.name or interface(config) != interface(_bare(folder.name, file)):
        raise ReleaseError(f"{folder / FILE} disagrees with the graph in {file}")
