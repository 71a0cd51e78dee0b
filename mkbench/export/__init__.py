"""Writes a lane as C that needs only the CUDA driver. Only `job.py` is run in the worker."""
