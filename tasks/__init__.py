"""Prefect tasks: read the warehouse, call the science, hand back what to store."""
