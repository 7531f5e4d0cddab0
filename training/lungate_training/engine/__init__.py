"""The training loop, with the runs and checkpoints that it writes."""
