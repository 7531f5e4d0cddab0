"""From trained models to releases, and the commands that keep a repository. Only checkpoints need PyTorch."""
