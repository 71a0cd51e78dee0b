"""Plans, checks and times lanes, as plain calls in one process."""
