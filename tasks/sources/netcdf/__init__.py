"""Gridded and self-describing files: NetCDF, and NLDAS's other forms."""
