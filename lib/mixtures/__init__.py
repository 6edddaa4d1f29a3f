"""Gaussian mixtures and their conditionals (Wójcik et al. 2006)."""
