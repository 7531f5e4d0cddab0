"""A folder for each kind of model, with its config, network, batches and recipes. `registry` lists them."""
