"""The simple benchmarks: a station's climatology, and the PLUMBER regressions (Best et al. 2015)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans, vq

from ..physics.evaporation import humidity_of, saturation_pressure, vapour_pressure
from .climatology import fit_cycle, harmonics
from .intervals import Estimate
from .panel import Panel, time_folds
from .scaling import Ridge
from .station import Station, spread

RUNGS = (
    "station climatology",
    "linear in shortwave",
    "linear in shortwave and temperature",
    "clustered regression on shortwave, temperature and humidity",
)

_DRIVERS = ("shortwave_down", "air_temperature")
_N_CLUSTERS = 27
_CLUSTERING_ROWS = 4000
_FEWEST_ROWS_A_CLUSTER = 30
_SEA_LEVEL_PA = 101_325.0


class Contest(NamedTuple):
    """A model against one rung, on the steps that both have."""

    rung: int
    rows: np.ndarray
    nats: Estimate
    rmse: Estimate
    """Like `nats`: the benchmark's, the model's, and the model's less the benchmark's."""


class Ladder:
    """Held-out predictions of each rung that the forcing allows."""

    def __init__(self, panel: Panel, seed: int = 0) -> None:
        self.panel = panel
        self.predictions = {0: panel.gather(_climatology)}
        self._by_fold: dict[int, np.ndarray] = {}
        drivers = panel.gather(_drivers)
        for rung in (1, 2, 3):
            self._by_fold[rung] = _pooled(panel, drivers[:, :rung], _N_CLUSTERS if rung == 3 else 1, seed)
            self.predictions[rung] = self._by_fold[rung][panel.fold, np.arange(len(drivers))]
        self._scores: dict[tuple[int, bytes], np.ndarray] = {}

    def against(self, simulated: np.ndarray) -> Iterator[Contest]:
        panel, model_scores = self.panel, {}
        for rung, predicted in self.predictions.items():
            predicts = np.isfinite(predicted)
            rows = predicts & np.isfinite(simulated)
            if len(np.unique(panel.fold[rows])) < 2:
                continue
            if (coverage := rows.tobytes()) not in model_scores:
                model_scores[coverage] = panel.score(simulated[rows], rows)
            # Versions that cover nearly every step share the rung's histograms.
            nats = self._score(rung, predicts if rows.sum() > 0.95 * predicts.sum() else rows)
            squares = ((values - panel.observed)[rows] ** 2 for values in (predicted, simulated))
            yield Contest(
                rung,
                rows,
                panel.estimate(_paired, nats[rows], model_scores[coverage], rows=rows),
                panel.estimate(lambda *means: _paired(*np.sqrt(means)), *squares, rows=rows),
            )

    def _score(self, rung: int, rows: np.ndarray) -> np.ndarray:
        """Row scores over the panel, by histograms of `rows`.

        A fold's histogram counts the predictions of that fold's own regression. A regression runs low
        just where a wet station was left out, and information is blind to sign: one histogram of all folds'
        held-out predictions let shortwave alone earn 0.14 nats of soil moisture at ten towers.
        """
        if (key := (rung, rows.tobytes())) not in self._scores:
            panel = self.panel
            nats = self._scores[key] = np.zeros(len(rows))
            if rung not in self._by_fold:
                nats[rows] = panel.score(self.predictions[rung][rows], rows)
                return nats
            for k in np.unique(panel.fold[rows]):
                scores = panel.score(self._by_fold[rung][k, rows], rows)
                nats[rows & (panel.fold == k)] = scores[panel.fold[rows] == k]
        return self._scores[key]


def _paired(benchmark: np.ndarray, model: np.ndarray) -> np.ndarray:
    return np.column_stack([benchmark, model, model - benchmark])


def _climatology(station: Station) -> np.ndarray:
    seconds, z = station.local_seconds, station.observed
    basis, predicted = harmonics(seconds, station.step_seconds), np.full(len(z), np.nan)
    for training, held_out in time_folds(seconds):
        predicted[held_out] = basis[held_out] @ fit_cycle(basis[training], z[training])
    return predicted


def _drivers(station: Station) -> np.ndarray:
    """Shortwave, temperature and relative humidity; NaN where unknown."""
    shortwave, kelvin, pressure = (
        station.weather.get(name, np.full(len(station.observed), np.nan)) for name in (*_DRIVERS, "pressure")
    )
    pressure = np.nan_to_num(pressure, nan=_SEA_LEVEL_PA)
    vapour_kpa = vapour_pressure(humidity_of(station.weather), pressure / 1000)
    relative = np.minimum(vapour_kpa / saturation_pressure(kelvin - 273.15), 1)
    return np.column_stack([shortwave, kelvin, relative]).astype(np.float64)


def _pooled(panel: Panel, x: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Folds × rows: a linear regression in each k-means cluster of `x`, trained without the fold."""
    known = np.isfinite(x).all(1)
    predicted = np.full((panel.fold.max() + 1, len(x)), np.nan)
    for is_training, is_held_out in panel.pooled_folds():
        training = np.flatnonzero(is_training & known)
        if len(training) < _FEWEST_ROWS_A_CLUSTER:
            continue
        cluster = _clusters(x, training, min(n_clusters, len(training) // _FEWEST_ROWS_A_CLUSTER), seed)
        of_training, of_fold = cluster[training], predicted[panel.fold[is_held_out.argmax()]]
        for k in np.unique(of_training):
            taught, members = training[of_training == k], np.flatnonzero(cluster == k)
            of_fold[members] = Ridge.fit(x[taught], panel.observed[taught], 1e-6).predict(x[members])
    return predicted


def _clusters(x: np.ndarray, training: np.ndarray, count: int, seed: int) -> np.ndarray:
    if count == 1:
        return np.zeros(len(x), int)
    sample = x[spread(training, _CLUSTERING_ROWS, seed)]
    scale = np.maximum(sample.std(0), 1e-9)
    starts = sample[np.random.default_rng(seed).choice(len(sample), count, replace=False)]
    centres, _ = kmeans(sample / scale, starts / scale, thresh=1e-3)
    return vq(np.nan_to_num(x) / scale, centres)[0]
