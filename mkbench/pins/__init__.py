"""Kernel sources at a fixed commit: pin files, and all that mkbench asks of git."""
