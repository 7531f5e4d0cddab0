"""Labelled films: reading them, caching them and splitting them. Needs no PyTorch."""
