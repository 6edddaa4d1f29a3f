"""The station networks' own file formats."""
