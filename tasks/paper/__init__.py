"""Method `paper`: its regressions, the keys that they are stored under, and the rows that it gives."""

METHOD_VERSION = 2
"""Raise this with any change to the method's numbers: it trains everything again."""
