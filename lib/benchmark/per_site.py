"""I(z;u): one regression for each station on its own forcing, folded by time."""

from dataclasses import dataclass

import numpy as np

from ..regression.posterior import Posterior
from .climatology import fit_cycle, harmonics
from .folds import TimeFolds
from .inputs import forcing_inputs
from .scaling import Bounds, Ranks
from .station import DAY, Station, months, spread

CALIBRATED = ("calibrated model", "model scaled by month")

_MOST_ROWS = 10_000
_FEWEST_DAYS = 30
_FEWEST_ROWS = 12


@dataclass(frozen=True, eq=False)
class SiteFold:
    bounds: Bounds
    ranks: Ranks
    process: Posterior
    cycle: np.ndarray


@dataclass(frozen=True, eq=False)
class SiteRegression:
    folds: TimeFolds
    fits: list[SiteFold | None]
    """None where too little is left to train on."""
    last_seconds: int
    """The last step that was there to train on."""

    @classmethod
    def fit(cls, station: Station, seed: int = 0, device: str = "cpu") -> "SiteRegression":
        from ..regression.fit import Recipe, fit_posteriors  # scoring with a stored fit needs no torch

        rows = spread(station.usable, _MOST_ROWS, seed)
        seconds, z, x = station.local_seconds[rows], station.observed[rows], forcing_inputs(station, rows)
        folds = TimeFolds.covering(station.local_seconds[station.usable])
        masks = _training_masks(folds, seconds, station.step_seconds)
        scalings = {k: (Bounds.of(x[mask]), Ranks.of(z[mask], 0.5)) for k, mask in masks.items()}
        problems = [(bounds(x[masks[k]]), ranks(z[masks[k]])) for k, (bounds, ranks) in scalings.items()]
        # Steps within a day hold much more to learn than daily ones, and repay a longer search.
        recipe = Recipe() if station.step_seconds >= DAY else Recipe(256, 32, n_steps=60, batch_size=192)
        processes = dict(zip(masks, fit_posteriors(problems, recipe, seed, device), strict=True))
        basis = harmonics(seconds, station.step_seconds)
        fits = [
            SiteFold(*scalings[k], processes[k], fit_cycle(basis[masks[k]], z[masks[k]]))
            if k in masks
            else None
            for k in range(len(folds))
        ]
        return cls(folds, fits, int(station.local_seconds[station.usable[-1]]))

    def predict(self, station: Station, x: np.ndarray) -> dict[str, np.ndarray]:
        """The usable steps, whose inputs are `x`, each by the fit that did not see it."""
        seconds = station.local_seconds[station.usable]
        fold = self.folds.of(seconds)
        regression, climatology = np.full((2, len(x)), np.nan, np.float32)
        for k, fit in enumerate(self.fits):
            if fit and (rows := fold == k).any():
                regression[rows] = fit.ranks.inverse(fit.process.predict(fit.bounds(x[rows])))
                climatology[rows] = harmonics(seconds[rows], station.step_seconds) @ fit.cycle
        return {"station regression": regression, "climatology": climatology}


@dataclass(frozen=True, eq=False)
class Calibration:
    """A version's output at one station, mended in two simple ways by what was observed there."""

    folds: TimeFolds
    weights: np.ndarray
    """By fold: of the seasonal waves, and then of the output. NaN where too little is left to train on."""
    gains: np.ndarray
    """By fold and month of the year. Models take their vegetation from monthly tables."""

    @classmethod
    def fit(cls, station: Station, simulated: np.ndarray, seed: int = 0) -> "Calibration":
        rows = spread(station.paired_with(simulated), _MOST_ROWS, seed)
        seconds, both = (
            station.local_seconds[rows],
            np.column_stack([station.observed[rows], simulated[rows]]),
        )
        folds, basis, month = (
            TimeFolds.covering(seconds),
            harmonics(seconds, station.step_seconds),
            months(seconds) % 12,
        )
        weights, gains = (np.full((len(folds), width), np.nan) for width in (basis.shape[1] + 1, 12))
        for k, mask in _training_masks(folds, seconds, station.step_seconds).items():
            cycles = fit_cycle(basis[mask], both[mask])
            z, y = (both[mask] - basis[mask] @ cycles).T
            slope = z @ y / (y @ y + 1e-6 * z @ z + 1e-30)
            weights[k] = np.append(cycles @ [1, -slope], slope)
            # Each month leans a little towards the whole year, which also serves one that was not seen.
            products, squares = (np.bincount(month[mask], its * both[mask, 1], 12) for its in both[mask].T)
            gains[k] = (products + 0.02 * products.mean()) / (squares + 0.02 * squares.mean() + 1e-30)
        return cls(folds, weights, gains)

    def predict(
        self, local_seconds: np.ndarray, step_seconds: int, simulated: np.ndarray
    ) -> dict[str, np.ndarray]:
        fold, rows = self.folds.of(local_seconds), np.arange(len(simulated))
        seasonal = harmonics(local_seconds, step_seconds) @ self.weights[:, :-1].T.astype(np.float32)
        mended = (
            seasonal[rows, fold] + self.weights[fold, -1] * simulated,
            self.gains[fold, months(local_seconds) % 12] * simulated,
        )
        return {name: values.astype(np.float32) for name, values in zip(CALIBRATED, mended, strict=True)}


def _training_masks(folds: TimeFolds, local_seconds: np.ndarray, step_seconds: int) -> dict[int, np.ndarray]:
    """By fold, for those that leave enough to train on."""
    fewest = min(max(_FEWEST_DAYS * DAY // step_seconds, _FEWEST_ROWS), _MOST_ROWS // 4)
    return {k: mask for k, mask in enumerate(folds.training_masks(local_seconds)) if mask.sum() >= fewest}
