"""Computes statistics and verdicts, as pure functions of records."""
