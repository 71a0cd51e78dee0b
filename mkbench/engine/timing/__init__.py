"""Times lanes that have passed their checks."""
