"""Lungate screens chest radiographs. It is research software, not a medical device."""

import os

# ONNX Runtime's wheels report home unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
