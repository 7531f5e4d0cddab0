"""Each paper's main experiment, as a list of recipes to train and figures to set beside the paper's."""
