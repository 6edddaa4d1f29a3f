"""Information benchmarking (Nearing et al. 2016) and its held-out form."""
