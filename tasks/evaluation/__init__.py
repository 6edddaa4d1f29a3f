"""Scores without a project: of files for `landaudit score`, and of objects for `evaluate`."""
