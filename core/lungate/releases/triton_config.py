"""Each model's config.pbtxt."""

from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as pb

from lungate.errors import ReleaseError
from lungate.inference.runtime import load_onnxruntime

FILE = "config.pbtxt"
MAX_BATCH = 16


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


def make(name: str, file: Path, *, gpu: bool) -> Any:
    inputs, outputs = signature(file)
    config = pb.ModelConfig(name=name, backend="onnxruntime", max_batch_size=MAX_BATCH)
    config.version_policy.all.SetInParent()  # a request names its version, so old and new serve side by side
    # A GPU gains by waiting a moment for company. A processor batches only what is queued already.
    config.dynamic_batching.max_queue_delay_microseconds = 1000 if gpu else 0
    kind = pb.ModelInstanceGroup.KIND_GPU if gpu else pb.ModelInstanceGroup.KIND_CPU
    config.instance_group.add(kind=kind, count=1 if gpu else 2)
    if not gpu:
        config.parameters["intra_op_thread_count"].string_value = "1"
    warm_up = config.model_warmup.add(name="zeros", batch_size=1)
    for end, shape in inputs.items():
        config.input.add(name=end, data_type=pb.TYPE_FP32, dims=shape)
        warm_up.inputs[end].CopyFrom(pb.ModelWarmup.Input(data_type=pb.TYPE_FP32, dims=shape, zero_data=True))
    for end, shape in outputs.items():
        config.output.add(name=end, data_type=pb.TYPE_FP32, dims=shape)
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
    if config.name != folder.name or interface(config) != interface(make(folder.name, file, gpu=False)):
        raise ReleaseError(f"{folder / FILE} disagrees with the graph in {file}")
