"""Makes the records that the docs use, on the GPU at hand."""
