"""Method `paper`: its regressions, the keys that they are stored under, and the rows that it gives."""
