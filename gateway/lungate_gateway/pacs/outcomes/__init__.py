"""Holding the stored results against what came true, such as a PCR result or a reader's verdict."""
