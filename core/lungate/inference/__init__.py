"""The backends that run ONNX graphs: ONNX Runtime in this process, and Triton."""
