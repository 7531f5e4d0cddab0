"""Faster forms of a release's graphs: int8, fp16 and TensorRT plans."""
