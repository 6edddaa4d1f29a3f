"""Order and schedule."""
