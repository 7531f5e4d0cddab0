"""Contenders A and B: LitServe, pydicom with its plug-ins and Pillow, in front of PyTorch or ONNX Runtime.

They share Lungate's border trimming, cropping and scoring, so that all do the same work and can be held to one answer.
They run the float form of its graphs.
"""

import io
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import litserve
import numpy as np
import onnx
import pydicom
from fastapi import Request as HttpRequest
from PIL import Image
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from lungate.imaging.geometry import content
from lungate.imaging.image import SIZE, GreyImage
from lungate.inference.local import Session
from lungate.machine import cores
from lungate.pipeline.screening import Pipeline
from lungate.releases.repository import locate
from lungate.results.film import Request
from lungate_export.optimise.float_form import float_form


class Usual(litserve.LitAPI):
    def setup(self, device):
        engine = Session
        if self.engine == "pytorch":
            import torch

            from benchmarks.torch_graph import TorchGraph as engine

            torch.set_num_threads(1)  # there is a worker for each core
        repository, release = locate(None, None)
        sessions = {}
        with tempfile.TemporaryDirectory() as folder:
            for model in release.models:
                file = Path(folder, f"{model.name}.onnx")
                onnx.save(float_form(onnx.load(repository.model_file(model))), file)
                sessions[model.sha256] = engine(file)
        runner = SimpleNamespace(run=lambda calls, _: [sessions[call.sha256](call.image) for call in calls])
        self.pipeline = Pipeline(release, runner)

    def decode_request(self, request: HttpRequest):
        data = request["film"].file.read()
        if data[128:132] == b"DICM":
            dataset = pydicom.dcmread(io.BytesIO(data))
            if dataset.file_meta.TransferSyntaxUID in pydicom.uid.JPEGLSTransferSyntaxes:
                dataset.pixel_array_options(decoding_plugin="pyjpegls")  # faster than pydicom's first choice
            pixels = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
        else:
            pixels = np.asarray(Image.open(io.BytesIO(data)))
        top, left, bottom, right = content(pixels)
        whole = Image.fromarray(pixels[top:bottom, left:right].astype(np.float32))
        small = np.asarray(whole.resize((SIZE, SIZE), Image.Resampling.BOX))
        return GreyImage((small - small.min()) / np.ptp(small), pixels.shape, (0, 0, 1, 1))

    def predict(self, picture):
        return self.pipeline.examine(picture, Request(b""))

    def encode_response(self, result):
        return result.as_json()


if __name__ == "__main__":
    api = Usual()  # no batching, which gains nothing on a processor and makes a worker's films wait for each other
    api.engine = sys.argv[1]
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=cores(), timeout=False, fast_queue=True)
    server.run("127.0.0.1", int(sys.argv[2]), num_api_servers=1, log_level="warning", generate_client_file=False)
