"""The usual skill scores, from moments that can be averaged over any set of months."""

import math
from collections.abc import Mapping

import numpy as np

MOMENTS = tuple(
    name
    for kind in ("", "_anomaly")
    for name in (
        f"observed{kind}",
        f"simulated{kind}",
        f"observed{kind}_squared",
        f"simulated{kind}_squared",
        f"cross{kind}",
    )
)


def moments(observed: np.ndarray, simulated: np.ndarray) -> tuple[float, ...]:
    """The number of steps at which neither is NaN, and there the means of the first five of `MOMENTS`."""
    z, y = observed, simulated
    if math.isnan(cross := z @ y):
        is_paired = ~np.isnan(z + y)
        z, y = z[is_paired], y[is_paired]
        cross = z @ y
    n = len(z) or math.nan
    return len(z), z.sum() / n, y.sum() / n, z @ z / n, y @ y / n, cross / n


def skill_scores(means: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Scores from the means of `MOMENTS`. One that a constant series leaves undefined is NaN.

    Without the anomalies' moments there is no `anomaly_correlation`.
    """
    observed, simulated, covariance = _covariances(means, "")
    bias = means["simulated"] - means["observed"]
    unbiased = np.maximum(observed + simulated - 2 * covariance, 0)
    correlation = np.clip(_ratio(covariance, np.sqrt(observed * simulated)), -1, 1)
    std_ratio = np.sqrt(_ratio(simulated, observed))
    departures = (correlation, std_ratio, _ratio(means["simulated"], means["observed"]))
    scores = {
        "bias": bias,
        "rmse": np.sqrt(unbiased + bias**2),
        "ubrmse": np.sqrt(unbiased),
        "correlation": correlation,
        "kge": 1 - np.sqrt(sum((part - 1) ** 2 for part in departures)),
        "nse": 1 - _ratio(unbiased + bias**2, observed),
        "std_ratio": std_ratio,
    }
    if "cross_anomaly" in means:
        observed_anomaly, simulated_anomaly, anomaly_covariance = _covariances(means, "_anomaly")
        # A constant series leaves rounding behind as its anomaly.
        anomaly_spread = np.where(observed * simulated > 0, np.sqrt(observed_anomaly * simulated_anomaly), 0)
        scores["anomaly_correlation"] = np.clip(_ratio(anomaly_covariance, anomaly_spread), -1, 1)
    return scores


def observed_spread(means: Mapping[str, np.ndarray]) -> np.ndarray:
    """The observations' standard deviation."""
    return np.sqrt(_covariances(means, "")[0])


def implausibility(means: Mapping[str, np.ndarray], n: np.ndarray) -> str | None:
    """Why a version looks to have the wrong sign or scale, from its moments by station. None if it does not.

    Information cannot tell: −y and 10·y score just as y does.
    """
    correlations = skill_scores(means)["correlation"]
    correlations = correlations[np.isfinite(correlations)]
    if not len(correlations):
        return "The model or the observations are constant at every station."
    if (typical := np.median(correlations)) < -0.1:
        return f"The model moves against the observations (median correlation {typical:.2f}): check its sign."
    pooled = {name: np.average(values, weights=n) for name, values in means.items()}
    observed, simulated, _ = _covariances(pooled, "")
    size = np.sqrt(pooled["simulated_squared"] / pooled["observed_squared"])
    if not 0.55 < size < 1.8:
        return f"The model's values are {size:.2g} times as large as the observed: check its units and scale."
    if not 0.15 < (spread := np.sqrt(simulated / observed)) < 4:
        return f"The model's spread is {spread:.2g} times the observed: check its units and scale."
    return None


def _covariances(means: Mapping[str, np.ndarray], kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def variance(name: str) -> np.ndarray:
        difference = means[f"{name}_squared"] - means[name] ** 2
        return np.where(difference > 1e-12 * means[f"{name}_squared"], difference, 0)

    z, y = f"observed{kind}", f"simulated{kind}"
    return variance(z), variance(y), means[f"cross{kind}"] - means[z] * means[y]


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom != 0, bottom, np.nan)
