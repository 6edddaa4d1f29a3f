"""The efficiency of one parameter in the built-in model: I(z; y(u, θi)) / I(z; u, θi) (Nearing et al. 2016).

The model runs with a station's own θi and all other parameters at random. Those are another station's, which
keeps them plausible together, and they tell nothing about this one.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..physics.parameters import parameter_faults, parameter_sets
from .intervals import Estimate
from .panel import Panel
from .scoring import Histograms

N_DRAWS = 4

SiteParameters = Mapping[str, float]


def draw_parameters(
    stations: Sequence[SiteParameters], kept: Sequence[Collection[str]], seed: int = 0
) -> np.ndarray:
    """Records shaped (kept, draws, stations): a station's own values of `kept`, and a donor's of the rest.

    Every choice of names meets the same donors, except where a mixture is impossible (a field capacity above
    the porosity, say) and the next donor is taken.
    """
    names = sorted({name for station in stations for name in station})
    table = {name: np.array([station.get(name, np.nan) for station in stations]) for name in names}
    rng, count = np.random.default_rng(seed), len(stations)
    # Whole permutations give every station's values the same weight.
    first_donors = np.array([rng.permutation(count) for _ in range(N_DRAWS)])
    drawn = []
    for own in kept:
        donors = first_donors
        for _ in range(count):  # at worst a station ends up as its own donor
            mixed = {name: table[name][np.where(name in own, np.arange(count), donors)] for name in names}
            records = parameter_sets(mixed)
            if not (is_impossible := parameter_faults(records) != "").any():
                break
            donors = (donors + is_impossible) % count
        drawn.append(records)
    return np.array(drawn)


def score_draws(panel: Panel, simulated: np.ndarray) -> np.ndarray:
    """Each row's information in runs (draws × rows) that one histogram pools; NaN where there is no run."""
    z, fold = (np.tile(values, len(simulated)) for values in (panel.observed, panel.fold))
    y = simulated.ravel()
    nats = Histograms.fit(z, y, fold, panel.bins).score(z, y, fold).reshape(simulated.shape)
    return np.where(np.isfinite(simulated).all(0), nats.mean(0), np.nan)


def efficiency(panel: Panel, model_nats: np.ndarray, regression_nats: np.ndarray) -> Estimate:
    """The ratio of the two, at most 1: the run is itself a predictor from u and θi, and may be the best."""
    rows = np.isfinite(model_nats)
    if not rows.any() or max(model_nats[rows].mean(), regression_nats[rows].mean()) <= 0:
        return Estimate(*np.full(4, np.nan))
    ratio = panel.estimate(
        lambda model, regression: model / np.maximum(regression, 1e-6),
        model_nats[rows],
        regression_nats[rows],
        rows=rows,
    )
    value, low, high = np.clip(ratio[:3], 0, 1)
    return Estimate(value, low, high, ratio.standard_error)
