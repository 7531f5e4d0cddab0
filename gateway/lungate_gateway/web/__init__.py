"""A page where a clinic with no PACS can have a film screened."""
