"""Verdicts on versions, adjusted trends, and the search for a loss of skill."""
