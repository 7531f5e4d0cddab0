"""Releases, the repositories that hold them, and the choice of which one is live."""
