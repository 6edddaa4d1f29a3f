"""Which input carries the information: what each adds on its own, and what is lost without it.

That takes dozens of held-out regressions, so they are ridge regressions that share one set of normal
equations. They find less than the benchmark's Gaussian processes do; what counts is how they differ.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from .climatology import fit_cycle, harmonics
from .intervals import Estimate
from .panel import Excerpt, Panel, time_folds
from .scaling import Bounds, Ranks, centre_and_spread

Subset = frozenset[str]

_ALWAYS = ""  # owns the columns that every subset has
_WEATHER_PENALTY = 0.03
_PRODUCT_PENALTY = 0.15
# A parameter is seen once a station, however many rows there are, so its penalty is counted in stations.
_PARAMETER_PENALTY_SITES = 20.0
_CLIMATE_PENALTY_SITES = 320.0
_MOST_DEVIATIONS = 3.0


@dataclass(frozen=True, eq=False)
class Contribution:
    added: Estimate
    lost: Estimate
    nats_alone: np.ndarray
    """Each row's score by the regression that has this input and no other of its kind."""


def forcing_contributions(panel: Panel) -> dict[str, Contribution]:
    """For each forcing variable, beside the calendar, in a regression at each station that holds out time."""
    names = list(panel.stations[0].weather)
    choices = [frozenset([name]) for name in names]
    subsets = _subsets(choices)
    predictions = np.concatenate([_at_station(excerpt, subsets) for excerpt in panel.excerpts])
    return dict(zip(names, _contributions(panel, choices, subsets, predictions), strict=True))


def parameter_contributions(
    panel: Panel, names: Sequence[str], values: np.ndarray, choices: Sequence[Collection[str]]
) -> list[Contribution]:
    """For each choice of parameters, beside the forcing, in a pooled regression that holds out stations.

    `values` has a column for each of `names`, on the panel's rows.
    """
    varying = {name for name, extent in zip(names, np.ptp(values, axis=0), strict=True) if extent > 0}
    chosen = [frozenset(varying.intersection(members)) for members in choices]
    subsets = _subsets(chosen)
    return _contributions(panel, chosen, subsets, _across_stations(panel, names, values, subsets))


def _subsets(choices: list[Subset]) -> list[Subset]:
    """Nothing, everything, each choice alone, and everything but each."""
    everything = frozenset().union(*choices)
    alone = [frozenset(), *choices]
    return list(dict.fromkeys([*alone, *(everything - chosen for chosen in alone)]))


def _contributions(
    panel: Panel, choices: list[Subset], subsets: list[Subset], predictions: np.ndarray
) -> list[Contribution]:
    nats = {subset: panel.score(column) for subset, column in zip(subsets, predictions.T.copy(), strict=True)}
    everything = frozenset().union(*subsets)
    return [
        Contribution(
            added=panel.estimate(np.subtract, nats[chosen], nats[frozenset()]),
            lost=panel.estimate(np.subtract, nats[everything], nats[everything - chosen]),
            nats_alone=nats[chosen],
        )
        for chosen in choices
    ]


def _at_station(excerpt: Excerpt, subsets: list[Subset]) -> np.ndarray:
    """Predictions by each subset. A variable may matter more when the calendar expects much, as at noon."""
    station, blocks = excerpt.station, excerpt.histories
    seconds, z = station.local_seconds, station.observed
    weather, basis = np.hstack(list(blocks.values())), harmonics(seconds, station.step_seconds)
    owners = [name for name, block in blocks.items() for _ in range(block.shape[1])]
    is_kept = _kept([_ALWAYS, *owners, *owners], subsets)
    penalty = np.repeat([_WEATHER_PENALTY, _PRODUCT_PENALTY], [1 + len(owners), len(owners)])
    predicted = np.full((len(z), len(subsets)), np.nan, np.float32)
    for training, held_out in time_folds(seconds):
        ranks = Ranks.of(z[training], 0.5)
        target = ranks(z[training])
        expected = _standardised((basis @ fit_cycle(basis[training], target))[:, None], training)
        x = _standardised(Bounds.of(weather[training])(weather), training)
        x = np.hstack([expected, x, x * expected])
        predicted[held_out] = ranks.inverse(_ridges(x[training], target, x[held_out], penalty, is_kept))
    return predicted


def _across_stations(
    panel: Panel, names: Sequence[str], values: np.ndarray, subsets: list[Subset]
) -> np.ndarray:
    """Predictions by each subset: one ridge for the stations' means, and one for the departures from them.

    In the second, a parameter may follow the season, and may scale the response to the weather. Predictions
    omit the training mean: it is low just where a wet station was left out, and a histogram would learn that.
    """
    weather = _standardised(Bounds.of(panel.transferable)(panel.transferable))
    theta = _standardised(values).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    starts, sizes = np.flatnonzero(np.diff(panel.site, prepend=-1)), np.bincount(panel.site)

    def levels(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = (np.add.reduceat(columns, starts).T / sizes).T.astype(np.float32)
        return means, columns - means[panel.site]

    (climate, anomalies), (typical, seasonal) = levels(weather), levels(theta)
    means = np.hstack([_standardised(climate), typical])
    counts, shared = [weather.shape[1], len(names)], [_ALWAYS] * weather.shape[1]
    in_means, in_departures = (
        _kept([*shared, *names], subsets),
        _kept([*shared, *shared, *names, *names], subsets),
    )
    predicted = np.empty((len(weather), len(subsets)), np.float32)
    for training, held_out in panel.pooled_folds():
        ranks, sites = Ranks.of(panel.observed[training], 0.5), training[starts]
        z_means, z = levels(ranks(panel.observed).astype(np.float32))
        per_station = _PARAMETER_PENALTY_SITES / sites.sum()
        penalty = np.repeat([_CLIMATE_PENALTY_SITES / sites.sum(), per_station], counts)
        between = _ridges(means[sites], z_means[sites], means, penalty, in_means)

        response = _standardised(_ridges(anomalies[training], z[training], weather, _WEATHER_PENALTY))
        x = np.hstack([anomalies, levels(weather * response)[1], seasonal, levels(theta * response)[1]])
        # A climatology shows about four independent values a station, one for each season.
        penalties = [_WEATHER_PENALTY, _PRODUCT_PENALTY, per_station / 4, per_station]
        penalty = np.repeat(penalties, np.repeat(counts, 2))
        within = _ridges(x[training], z[training], x[held_out], penalty, in_departures)
        predicted[held_out] = between[panel.site[held_out]] + within - z_means[sites].mean()
    return predicted


def _standardised(x: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    centre, spread = centre_and_spread(x[rows])
    return ((x - centre) / spread).astype(np.float32)


def _kept(owners: Sequence[str], subsets: Sequence[Subset]) -> np.ndarray:
    return np.array([[owner == _ALWAYS or owner in subset for owner in owners] for subset in subsets])


def _ridges(
    x: np.ndarray,
    target: np.ndarray,
    new: np.ndarray,
    penalty: float | np.ndarray,
    is_kept: np.ndarray | None = None,
) -> np.ndarray:
    """Predictions for the rows `new`: a column for each ridge regression on the columns that it keeps."""
    is_kept = np.ones((1, x.shape[1]), bool) if is_kept is None else is_kept
    centre, mean = x.mean(0), target.mean()
    x = x - centre
    normal = (x.T @ x).astype(np.float64) / len(x) + penalty * np.eye(len(centre))
    moments = x.T @ (target - mean).astype(np.float32) / len(x)
    weights = np.zeros(is_kept.shape, np.float32)
    for its_weights, kept in zip(weights, is_kept, strict=True):
        its_weights[kept] = np.linalg.solve(normal[kept][:, kept], moments[kept])
    return (new - centre) @ weights.T + mean
