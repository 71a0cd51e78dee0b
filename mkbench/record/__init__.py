"""The record that one run writes: its types, and reading and writing them."""
