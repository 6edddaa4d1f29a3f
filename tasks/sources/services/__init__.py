"""Clients of the providers' web services."""
