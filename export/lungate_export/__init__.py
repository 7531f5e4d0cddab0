"""From checkpoints to releases, and the upkeep of a repository. Only `graphs` and `building` need PyTorch."""
