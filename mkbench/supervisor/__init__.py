"""Runs the engine in a worker process, with deadlines, restarts, the GPU's lock and resuming."""
