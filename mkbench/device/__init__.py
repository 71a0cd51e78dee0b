"""Holds what only measuring needs: guarded buffers, timers, NVML and the CPU stand-in."""
