"""A model for Triton's Python backend that takes as long as an H100 did, stalls included. Triton loads this file.

Its outputs are the graph's own. Each image's are worked out once and remembered, which spares the processor.
"""

import fcntl
import json
import time
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton

# Measured over starter-1's five graphs in fp16, which was the slower precision. Each graph here takes an equal share.
FILMS_PER_SECOND = {1: 143, 2: 280, 16: 2036, 64: 5359}
FIRST_USE_SECONDS = 6  # of a batch size
CHANGE_SECONDS = 0.08  # for an anomaly model, at each change of batch size


class TritonPythonModel:
    def initialize(self, arguments):
        config, folder = json.loads(arguments["model_config"]), Path(arguments["model_repository"])
        self.graphs = int(config["parameters"]["graphs"]["string_value"])
        self.pays_for_changes = "anomaly" in config["parameters"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(folder / arguments["model_version"] / "model.onnx", options)
        self.names = [output["name"] for output in config["output"]]
        self.gpu = (folder.parent / ".gpu").open("w")  # the models take turns on it
        self.known, self.sizes_met, self.last_size = {}, set(), None

    def execute(self, requests):
        batches = [triton.get_input_tensor_by_name(request, "image").as_numpy() for request in requests]
        responses = []
        for request, images in zip(requests, batches, strict=True):
            rows = [self.outputs(image) for image in images]
            wanted = request.requested_output_names() or self.names
            tensors = [triton.Tensor(name, np.concatenate([row[name] for row in rows])) for name in wanted]
            responses.append(triton.InferenceResponse(tensors))
        fcntl.flock(self.gpu, fcntl.LOCK_EX)
        time.sleep(self.seconds(sum(map(len, batches))))
        fcntl.flock(self.gpu, fcntl.LOCK_UN)
        return responses

    def outputs(self, image):
        key = zlib.crc32(image[:, ::4].tobytes())
        if key not in self.known:
            self.known[key] = dict(zip(self.names, self.session.run(self.names, {"image": image[None]}), strict=True))
        return self.known[key]

    def seconds(self, size):
        seconds = np.interp(size, list(FILMS_PER_SECOND), [n / rate for n, rate in FILMS_PER_SECOND.items()])
        if size not in self.sizes_met:
            seconds += FIRST_USE_SECONDS
        seconds /= self.graphs
        if self.pays_for_changes and size != self.last_size:
            seconds += CHANGE_SECONDS
        self.sizes_met.add(size)
        self.last_size = size
        return seconds
