"""All the metrics of one location, by name."""

import numpy as np

from . import metrics

CALIBRATION_METRICS = ("nse", "log_nse", "percent_bias", "log_likelihood")


def decision_scores(
    observed: np.ndarray | None, simulated: np.ndarray, classes: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """SAE by class, or SAMD where nothing is observed, for each run of `simulated` (runs, steps).

    `classes` are a basin outlet's. A location on its own is classed by its observations, or its median run.
    """
    prefix, reference = ("samd", metrics.median_run(simulated)) if observed is None else ("sae", observed)
    classes = metrics.classify(reference) if classes is None else classes
    errors = metrics.absolute_errors(reference, simulated, classes)
    return {f"{prefix}_{name}": errors[:, index] for index, name in enumerate(metrics.CLASSES)}


def calibration_scores(observed: np.ndarray, simulated: np.ndarray) -> dict[str, np.ndarray]:
    """NSE, log NSE and percent bias over the observed steps."""
    if not (is_known := np.isfinite(observed)).all():
        observed, simulated = observed[is_known], simulated[:, is_known]
    return {
        "nse": metrics.nse(observed, simulated),
        "log_nse": metrics.log_nse(observed, simulated),
        "percent_bias": metrics.percent_bias(observed, simulated),
    }
