"""Packs and unpacks low-bit number formats, and reads tensors from files."""
