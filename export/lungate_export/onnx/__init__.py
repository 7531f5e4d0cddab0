"""Making the ONNX graphs of a release."""
