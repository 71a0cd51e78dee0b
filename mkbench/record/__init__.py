"""Defines, reads and writes records. A record is the file that one run writes."""
