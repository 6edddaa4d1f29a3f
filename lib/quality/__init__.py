"""Checks on station records."""
