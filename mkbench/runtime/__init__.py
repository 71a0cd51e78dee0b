"""Compiles, loads, binds and launches a lane's steps. It knows nothing of checks or timing."""
