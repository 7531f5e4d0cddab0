"""`lungate doctor`, with which a site proves its own hardware."""
