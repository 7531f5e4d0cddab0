"""A multi-label classifier, for findings that a film may show together."""
