"""Reads profiler traces, to find what each kernel costs inside a real step. It needs no GPU."""
