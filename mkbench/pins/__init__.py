"""Reads pin files, and fetches kernel sources at a fixed commit. All calls to git are here."""
