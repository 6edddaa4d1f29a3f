"""Morris screening with decision-relevant metrics (Smith et al. 2022)."""
