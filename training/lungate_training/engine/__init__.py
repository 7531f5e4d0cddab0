"""The training loop, with its recipes and checkpoints."""
