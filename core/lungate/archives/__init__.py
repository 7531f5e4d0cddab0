"""Screening whole archives: finding the films in them, and keeping a table of results that outlasts a kill."""
