"""Packing and unpacking of low-bit number formats."""
