"""Writes the figures of the docs from the records."""
