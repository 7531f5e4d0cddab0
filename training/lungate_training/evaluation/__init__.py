"""Measuring a release through the serving pipeline. Needs no PyTorch."""
