"""One module for each kind of model: its config, its network and what it learns from."""
