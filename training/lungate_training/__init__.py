"""Data, models, recipes, evaluation and audit."""
