"""Conditionals of observed given satellite or simulated values: pairing, SEBS, fitting and applying."""
