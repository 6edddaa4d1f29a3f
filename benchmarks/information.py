"""`information` beside scikit-learn's nearest-neighbour estimate, on synthetic Gaussian pairs."""

import math

import numpy as np
from costs import measure, show
from sklearn.feature_selection import mutual_info_regression

from landaudit.lib import information

CORRELATION = 0.8
TRUE_NATS = -0.5 * math.log(1 - CORRELATION**2)


def time_information(size):
    covariance = 50**2 * np.array([[1, CORRELATION], [CORRELATION, 1]])
    observed, simulated = np.random.default_rng(size).multivariate_normal([0, 0], covariance, size).T
    cost, ours = measure(lambda: information(observed, simulated, bin_width=5), repeats=3)
    peer_cost, (peer,) = measure(mutual_info_regression, simulated[:, None], observed, repeats=3)
    found = f"{ours:.3f} against {peer:.3f} nats; truly {TRUE_NATS:.3f}"
    show("Python", f"information, {size:,} pairs", cost, "scikit-learn", peer_cost, found)


if __name__ == "__main__":
    for n_pairs in (10_000, 2_000_000):
        time_information(n_pairs)
