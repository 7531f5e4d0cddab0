"""The one place that loads ONNX Runtime."""

import os
from importlib import import_module
from typing import Any


def load_onnxruntime(module: str = "onnxruntime") -> Any:
    """ONNX Runtime or one of its modules. Its wheels send telemetry unless this is set before they load."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return import_module(module)
