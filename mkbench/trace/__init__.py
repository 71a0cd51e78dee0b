"""Profiler traces: what each kernel costs inside a real step. Needs no GPU."""
