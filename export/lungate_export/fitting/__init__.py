"""All that a release fits on top of its networks. Needs no PyTorch."""
