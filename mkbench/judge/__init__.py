"""Statistics and verdicts, as pure functions of records."""
