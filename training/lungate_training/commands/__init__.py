"""The `train`, `evaluate` and `audit` commands."""
