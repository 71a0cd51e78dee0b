"""What a user writes: families, lanes, checks and sweep files."""
