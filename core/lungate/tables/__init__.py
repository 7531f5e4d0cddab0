"""Spreadsheets as people and their programs save them. Every command that takes one reads it with `read_table`."""
