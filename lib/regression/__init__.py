"""The sparse pseudo-input Gaussian process (Snelson and Ghahramani 2006)."""
