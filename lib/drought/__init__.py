"""Drought: percentiles and categories, their skill, and the differences between two grids."""
