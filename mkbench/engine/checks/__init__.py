"""Finds out whether a lane is right, and if not, why."""
