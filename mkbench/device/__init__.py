"""Compiling, loading, launching and timing. Only the worker process imports these modules."""
