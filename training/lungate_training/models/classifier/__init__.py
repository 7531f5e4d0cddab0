"""A classifier that gives each film one class, from its lungs or from the whole of it."""
