"""The same layer from other libraries, each in its own format and with its own reference."""
