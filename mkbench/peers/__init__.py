"""Other libraries' kernels, for more than one family to race."""
