"""Stands in for Triton's native `onnxruntime` backend, which the server on PyPI lacks. Triton loads this file."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        config, options = json.loads(arguments["model_config"]), onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(config["parameters"]["intra_op_thread_count"]["string_value"])
        file = Path(arguments["model_repository"], arguments["model_version"], "model.onnx")
        self.session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self.names = [output["name"] for output in config["output"]]

    def execute(self, requests):
        images = [triton.get_input_tensor_by_name(request, "image").as_numpy() for request in requests]
        ends = np.cumsum([len(image) for image in images])[:-1]
        outputs = [np.split(output, ends) for output in self.session.run(self.names, {"image": np.concatenate(images)})]
        return [
            triton.InferenceResponse([triton.Tensor(*pair) for pair in zip(self.names, parts, strict=True)])
            for parts in zip(*outputs, strict=True)
        ]
