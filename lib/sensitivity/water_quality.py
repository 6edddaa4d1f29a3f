"""Concentration from flow, time and season by weighted regression (WRTDS; Hirsch et al. 2010).

ln c = b0 + b1·t + b2·ln Q + b3·sin 2πt + b4·cos 2πt + ε,  fitted afresh at each node of a (t, ln Q) grid
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.interpolate import RegularGridInterpolator

QUANTILE_SCORES = {"p05": -1.645, "p50": 0.0, "p95": 1.645}


@dataclass(frozen=True)
class ConcentrationModel:
    years: np.ndarray
    log_flows: np.ndarray
    surface: np.ndarray  # (years, log_flows, 6): the five coefficients, then σ

    def predict(self, year: np.ndarray, flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of ln c. `flow` is shaped (..., len(year)).

        A flow below a hundredth of the grid's lowest, as when a stream runs dry, counts as that much.
        """
        log_flow = np.log(np.maximum(flow, np.exp(self.log_flows[0]) / 100))
        year = np.broadcast_to(year, log_flow.shape)
        lookup = np.clip(year, *self.years[[0, -1]]), np.clip(log_flow, *self.log_flows[[0, -1]])
        local = RegularGridInterpolator((self.years, self.log_flows), self.surface, bounds_error=False)(
            lookup
        )
        return np.sum(local[..., :5] * _terms(year, log_flow, self.years[0]), axis=-1), local[..., 5]


def decimal_year(time: np.ndarray) -> np.ndarray:
    year = time.astype("datetime64[Y]")
    start, end = year.astype("datetime64[s]"), (year + 1).astype("datetime64[s]")
    return 1970 + year.astype(int) + (time - start) / (end - start)


def fit_concentration(
    year: np.ndarray,
    flow: np.ndarray,
    concentration: np.ndarray,
    *,
    half_widths: tuple[float, float, float] = (2.0, 2.0, 0.25),
    fewest_samples: int = 50,
    widen_at_ends: bool = True,
    grid: tuple[np.ndarray, np.ndarray] | None = None,
) -> ConcentrationModel:
    """Fit to samples. `half_widths` are in years, ln Q and season; the defaults are Smith et al.'s.

    Samples whose flow or concentration is missing or not positive have no logarithm and are left out. The
    `grid` of years and ln Q spans the samples by default, with 50 nodes a year and 100 flows.
    """
    usable = (flow > 0) & (concentration > 0)
    if usable.sum() < fewest_samples or np.ptp(flow[usable]) == 0:
        raise ValueError(
            f"the water-quality regression needs {fewest_samples} samples with positive concentration and "
            f"varying, positive flow; there are {usable.sum()}"
        )
    year, log_flow, response = year[usable], np.log(flow[usable]), np.log(concentration[usable])
    years, log_flows = grid or (
        np.linspace(year.min(), year.max(), max(int(np.ceil(50 * np.ptp(year))) + 1, 2)),
        np.linspace(log_flow.min(), log_flow.max(), 100),
    )
    reach = np.full(len(years), float(half_widths[0]))
    if widen_at_ends:
        to_end = np.maximum(np.minimum(years - year.min(), year.max() - years), 0)
        reach = np.maximum(reach, 2 * reach - to_end)
    columns = np.column_stack([_terms(year, log_flow, years[0]), response])
    moments = _weighted_moments(
        columns, year, years, log_flows, reach, float(half_widths[1]), float(half_widths[2]), fewest_samples
    )
    cross = moments[..., :5, 5]
    coefficients = (np.linalg.pinv(moments[..., :5, :5], hermitian=True) @ cross[..., None])[..., 0]
    variance = np.maximum(moments[..., 5, 5] - np.sum(coefficients * cross, axis=-1), 0)
    return ConcentrationModel(years, log_flows, np.dstack([coefficients, np.sqrt(variance)]))


def nitrogen_scores(
    observed: np.ndarray, simulated_flow: np.ndarray, year: np.ndarray, model: ConcentrationModel
) -> dict[str, np.ndarray]:
    """Σ|predicted − observed| concentration on the sampled steps, for three quantiles and each run."""
    sampled = np.isfinite(observed)
    flows, scores = simulated_flow[:, sampled], np.array(list(QUANTILE_SCORES.values()))[:, None, None]
    errors = []
    for block in np.array_split(flows, flows.size // 200_000 + 1):
        mean, spread = model.predict(year[sampled], block)
        errors.append(np.abs(np.exp(mean + scores * spread) - observed[sampled]).sum(axis=-1))
    return {f"nitrogen_{name}": row for name, row in zip(QUANTILE_SCORES, np.hstack(errors), strict=True)}


def _terms(year: np.ndarray, log_flow: np.ndarray, origin: float) -> np.ndarray:
    angle = 2 * np.pi * year
    return np.stack([np.ones_like(year), year - origin, log_flow, np.sin(angle), np.cos(angle)], axis=-1)


@njit(cache=True)
def _weighted_moments(
    columns: np.ndarray,
    year: np.ndarray,
    years: np.ndarray,
    log_flows: np.ndarray,
    year_reach: np.ndarray,
    flow_reach: float,
    season_reach: float,
    fewest: int,
) -> np.ndarray:
    """The weighted mean of the columns' products at each node."""
    moments = np.empty((len(years), len(log_flows), 6, 6))
    weights = np.empty(len(year))
    for row in range(len(years)):
        apart = np.abs(year - years[row])
        season = np.abs(apart - np.rint(apart))
        for column in range(len(log_flows)):
            # Bounded, because no widening reaches a sample exactly half a year away.
            for widening in range(200):
                wider = 1.1**widening
                seasons = max(min(season_reach * wider, 0.5), season_reach)
                for sample in range(len(year)):
                    weights[sample] = (
                        _tricube(apart[sample] / (year_reach[row] * wider))
                        * _tricube((columns[sample, 2] - log_flows[column]) / (flow_reach * wider))
                        * _tricube(season[sample] / seasons)
                    )
                if np.count_nonzero(weights) >= fewest:
                    break
            near = np.flatnonzero(weights)
            moments[row, column] = (columns[near].T * weights[near]) @ columns[near] / weights.sum()
    return moments


@njit(cache=True)
def _tricube(distance: float) -> float:
    return max(1.0 - abs(distance) ** 3, 0.0) ** 3
