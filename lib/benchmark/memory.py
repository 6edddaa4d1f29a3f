"""The regression with memory: one recurrent network over all stations, for each fold.

For I(z;u) it is told which station it is at, and periods are held out. For I(z;u,θ) it is told only the
parameters, and stations are held out. Where the target is snow, soil water or flow, fitted stores are
blended in. torch is loaded only when a network is used.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .climatology import in_season
from .folds import MARGIN_DAYS, levelled
from .pooled import Parameters
from .scaling import Ranks, Standard
from .sequences import OBSERVED, Sequences
from .station import DAY, months
from .store_fit import Stores, calibrate

if TYPE_CHECKING:
    from ..regression.recurrent import Inputs

_N_TIME_FOLDS = 4
_N_SITE_FOLDS = 5
_FEWEST_TRAINING_ROWS = 30
_READOUT_PENALTY = 1000.0  # in rows
_READOUT_ROUNDS = 4
_POOLED_WARM_UP_DAYS = 32  # less than at a known station, for speed
_SPARSITY = 0.05
_STATION_STEPS, _POOLED_STEPS = (0.4, 40, 470), (0.22, 40, 180)
"""Training steps: for each window of the sample, at least, and at most."""


@dataclass(frozen=True, eq=False)
class StationMemory:
    """Each station has a code that the network learns, and its own linear reading of the last features."""

    sites: list[str]
    fold_months: list[int]
    scaling: Standard
    ranks: Ranks
    networks: dict[str, dict[str, np.ndarray]]
    """By fold."""
    readouts: dict[str, np.ndarray]
    """By fold: each site's weights, and then its intercept. NaN where it had too little to train on."""
    stores: Stores | None = None

    @classmethod
    def fit(
        cls,
        sample: Sequences,
        target: str = OBSERVED,
        seed: int = 0,
        device: str = "cpu",
        folds: Collection[int] = range(_N_TIME_FOLDS),
    ) -> "StationMemory":
        from ..regression.recurrent import respond, train

        z = sample.targets[target]
        ranks = _evened(z[np.isfinite(z)])
        fit = cls(sample.sites, sample.fold_months, Standard.of(sample.steps), ranks, {}, {})
        inputs, ranked = fit._inputs(sample, device), ranks(z)
        near = np.array([fit._folds(sample, side * MARGIN_DAYS * DAY) for side in (-1, 0, 1)])
        for fold in folds:
            taught = np.where((near == fold).any(0), np.nan, ranked)
            standard, centres, spreads = _by_station(taught, sample.site)
            if not np.isfinite(standard).any():
                continue
            network = train(inputs, standard, _training_steps(sample, *_STATION_STEPS), 0, seed + fold)
            readouts = []
            for site, (centre, spread) in enumerate(zip(centres, spreads, strict=True)):
                windows = np.flatnonzero(sample.site == site)
                readouts.append(_readout(respond(network, inputs, windows), standard[windows]) * spread)
                readouts[-1][-1] += centre
            fit.networks[str(fold)], fit.readouts[str(fold)] = network, np.array(readouts, np.float32)
        if not sample.kind:
            return fit
        taught_by_fold = {k: np.where((near == int(k)).any(0), np.nan, z) for k in fit.networks}
        stores = Stores({k: calibrate(sample, its) for k, its in taught_by_fold.items()})
        return replace(fit, stores=stores.beside(fit.predict(sample, device), sample, target, near[1]))

    @classmethod
    def fit_one_fold(
        cls, sample: Sequences, target: str, seed: int = 0, device: str = "cpu"
    ) -> "StationMemory":
        """Enough to measure the usual error. The fold is the one nearest to the usual size."""
        fold_months = np.array(sample.fold_months)[sample.site]
        folds = _time_folds(sample.step_seconds, fold_months)[np.isfinite(sample.targets[target])]
        numbers, sizes = np.unique(folds, return_counts=True)
        return cls.fit(sample, target, seed, device, [int(numbers[np.abs(sizes - sizes.mean()).argmin()])])

    def predict(self, sequences: Sequences, device: str = "cpu") -> np.ndarray:
        """Shaped as a target: each step by the network that did not see its period."""
        from ..regression.recurrent import respond

        inputs, folds, site = self._inputs(sequences, device), self._folds(sequences), self._site(sequences)
        folds[~np.isfinite(sequences.targets[OBSERVED])] = -1
        ranked = np.full(folds.shape, np.nan, np.float32)
        for fold, network in self.networks.items():
            if len(windows := np.flatnonzero((folds == int(fold)).any((1, 2)))):
                readout = self.readouts[fold][site[windows]]
                read = np.einsum("wdsf,wf->wds", respond(network, inputs, windows), readout[:, :-1])
                read += readout[:, -1, None, None]
                ranked[windows] = np.where(folds[windows] == int(fold), read, ranked[windows])
        predicted = self.ranks.inverse(ranked)
        return self.stores.blended(predicted, sequences, site, folds) if self.stores else predicted

    def _site(self, sequences: Sequences) -> np.ndarray:
        return np.array([self.sites.index(name) for name in sequences.sites])[sequences.site]

    def _folds(self, sequences: Sequences, shift_seconds: int = 0) -> np.ndarray:
        return _time_folds(
            sequences.step_seconds + shift_seconds, np.array(self.fold_months)[self._site(sequences)]
        )

    def _inputs(self, sequences: Sequences, device: str) -> "Inputs":
        from ..regression.recurrent import Inputs

        which = self._site(sequences)[:, None] == np.arange(len(self.sites))
        return Inputs.on(device, self.scaling(sequences.days), self.scaling(sequences.steps), which)


@dataclass(frozen=True, eq=False)
class PooledMemory:
    """The station is known only by its parameters, which may change how the network stores water."""

    fold_of: dict[str, int]
    scaling: Standard
    constant_scaling: Standard
    ranks: Ranks
    centre: float
    spread: float
    networks: dict[str, dict[str, np.ndarray]]
    """By fold."""
    stores: Stores | None = None

    @classmethod
    def fit(
        cls,
        sample: Sequences,
        parameters: Mapping[str, Parameters],
        folds: Mapping[str, int],
        target: str = OBSERVED,
        seed: int = 0,
        device: str = "cpu",
    ) -> "PooledMemory":
        from ..regression.recurrent import train

        z, constants = sample.targets[target], _constants(sample.sites, parameters)
        known = np.isfinite(z)
        ranks = _evened(z[known])
        ranked = ranks(z[known])
        scaling = Standard.of(_with_seasons(sample, sample.steps, sample.step_seconds, parameters))
        fold_of = {site: folds[site] % _N_SITE_FOLDS for site in sample.sites}
        centre, spread = float(ranked.mean()), float(ranked.std()) or 1.0
        fit = cls(fold_of, scaling, Standard.of(constants), ranks, centre, spread, {})
        inputs, fold = fit._inputs(sample, parameters, device), fit._folds(sample)
        for k in np.unique(fold[known.any((1, 2))]):
            taught, standard = known & (fold != k)[:, None, None], np.full(z.shape, np.nan)
            if taught.any():
                standard[taught] = (levelled(ranked, taught[known]) - centre) / spread
                fit.networks[str(k)] = train(
                    inputs, standard, _training_steps(sample, *_POOLED_STEPS), _SPARSITY, seed + int(k)
                )
        if not sample.kind:
            return fit
        scores, fold = fit.constant_scaling(constants), fold[:, None, None]
        taught_by_fold = {k: np.where(fold == int(k), np.nan, z) for k in fit.networks}
        stores = Stores({k: calibrate(sample, its, scores) for k, its in taught_by_fold.items()})
        return replace(
            fit, stores=stores.beside(fit.predict(sample, parameters, device), sample, target, fold)
        )

    def predict(
        self, sequences: Sequences, parameters: Mapping[str, Parameters], device: str = "cpu"
    ) -> np.ndarray:
        """Shaped as a target: each station by the network that did not see it."""
        from ..regression.recurrent import respond

        inputs, folds = self._inputs(sequences, parameters, device), self._folds(sequences)
        standard = np.full(sequences.step_seconds.shape, np.nan, np.float32)
        for fold, network in self.networks.items():
            if len(windows := np.flatnonzero(folds == int(fold))):
                standard[windows] = respond(network, inputs, windows)[..., 0]
        predicted = self.ranks.inverse(standard * self.spread + self.centre)
        if not self.stores:
            return predicted
        site = np.array([list(self.fold_of).index(name) for name in sequences.sites])[sequences.site]
        return self.stores.blended(predicted, sequences, site, folds[:, None, None])

    def _folds(self, sequences: Sequences) -> np.ndarray:
        return np.array([self.fold_of[site] for site in sequences.sites])[sequences.site]

    def _inputs(self, sequences: Sequences, parameters: Mapping[str, Parameters], device: str) -> "Inputs":
        from ..regression.recurrent import Inputs

        kept = slice(-_POOLED_WARM_UP_DAYS - sequences.steps.shape[1], None)
        days = _with_seasons(sequences, sequences.days[:, kept], sequences.day_seconds[:, kept], parameters)
        steps = _with_seasons(sequences, sequences.steps, sequences.step_seconds, parameters)
        constants = self.constant_scaling(_constants(sequences.sites, parameters))[sequences.site]
        return Inputs.on(device, self.scaling(days), self.scaling(steps), constants)


def _time_folds(seconds: np.ndarray, fold_months: np.ndarray) -> np.ndarray:
    return months(seconds) // fold_months[:, None, None] % _N_TIME_FOLDS


def _training_steps(sample: Sequences, per_window: float, fewest: int, most: int) -> int:
    return int(np.clip(per_window * len(sample.site) * sample.steps.shape[2], fewest, most))


def _evened(target: np.ndarray) -> Ranks:
    """A skewed target goes part of the way to ranks. Otherwise a station's scale and shift stay linear."""
    departures = target.astype(np.float64) - target.mean()
    skewness = abs(np.mean(departures**3)) / (departures.std() ** 3 + 1e-30)
    return Ranks.of(target, 0.7 * np.clip(skewness - 0.5, 0, 1))


def _by_station(target: np.ndarray, site: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The target less each station's centre, over its spread; then those two. NaN where rows are too few.

    Each spread is moved half-way to the usual one, so that a nearly constant station does not take over.
    """
    known = np.isfinite(target)
    n, total, squares = (np.bincount(site, np.where(known, target**p, 0).sum((1, 2))) for p in (0, 1, 2))
    n[n < _FEWEST_TRAINING_ROWS] = np.nan
    centres = total / n
    spreads = np.sqrt(np.maximum(squares / n - centres**2, 0))
    spreads = (spreads + np.nansum(spreads) / max(np.isfinite(n).sum(), 1)) / 2 + 1e-9
    return (target - centres[site, None, None]) / spreads[site, None, None], centres, spreads


def _readout(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A ridge regression that leans towards the network's own output, which is the first feature.

    Rows with large errors are given less weight in turn, since one bad season of a sensor would tilt it.
    """
    known = np.isfinite(target)
    if not known.any():
        return np.full(features.shape[-1] + 1, np.nan)
    x = features[known].astype(np.float64)
    errors, trust, penalty = (
        target[known] - x[:, 0],
        np.ones(len(x)),
        np.diag(_READOUT_PENALTY * x.var(0) + 1e-3),
    )
    for _ in range(_READOUT_ROUNDS):
        centre = trust @ x / len(x)
        centred = x - centre
        weights = np.linalg.solve((centred.T * trust) @ centred + penalty, (trust * errors) @ centred)
        intercept = trust @ errors / len(x) - centre @ weights
        left = np.abs(errors - x @ weights - intercept)
        trust = 1 / (1 + (left / (2 * np.median(left) + 1e-9)) ** 2)
        trust /= trust.mean()
    weights[0] += 1
    return np.append(weights, intercept)


def _constants(sites: Collection[str], parameters: Mapping[str, Parameters]) -> np.ndarray:
    """Each parameter's mean over the year."""
    return np.array([[values.mean() for values in parameters[site].values()] or [0] for site in sites], float)


def _with_seasons(
    sequences: Sequences, x: np.ndarray, seconds: np.ndarray, parameters: Mapping[str, Parameters]
) -> np.ndarray:
    """`x`, with the parameters that follow the season in place of the calendar, which differs by station."""
    names = [name for name, values in parameters[sequences.sites[0]].items() if len(values) > 1]
    seasonal = np.empty((*seconds.shape, len(names)), np.float32)
    for number, site in enumerate(sequences.sites):
        windows = sequences.site == number
        for column, name in enumerate(names):
            seasonal[windows, ..., column] = in_season(parameters[site][name], seconds[windows])
    return np.concatenate([x[..., : -sequences.n_calendar], seasonal], axis=-1)
