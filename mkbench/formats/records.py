"""Keeps the names that the first release gave to what is in chunks.py."""

from mkbench.formats.chunks import BLOCK_K, STRIP_COLUMNS
from mkbench.formats.chunks import CHUNK_BYTES as RECORD_BYTES
from mkbench.formats.chunks import pack_chunks as pack_records

__all__ = ["BLOCK_K", "RECORD_BYTES", "STRIP_COLUMNS", "pack_records"]
