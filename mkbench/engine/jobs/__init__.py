"""Each command's work, as functions that take the Bench.

The parent process imports these files to name the functions, so they import torch only when run.
"""
