"""The `export`, `calibrate` and `release` commands."""
