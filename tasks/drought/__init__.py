"""Drought at the stations."""
