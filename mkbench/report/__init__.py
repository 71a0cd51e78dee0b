"""Shows records and verdicts. It decides nothing."""
