"""Running a sweep: the parent's side (client, runner) and the worker's (everything else)."""
