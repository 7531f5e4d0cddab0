"""A model of lung opacity: whether a film shows any, where it lies, and how much of each lung it fills."""
