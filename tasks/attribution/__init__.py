"""Which inputs carry the information, and the simple benchmarks."""

METHOD_VERSION = 1
"""Raise this with any change to these numbers."""
