"""What the gateway does with a film, whatever transport brought it."""
