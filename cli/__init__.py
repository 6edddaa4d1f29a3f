"""The landaudit command."""
