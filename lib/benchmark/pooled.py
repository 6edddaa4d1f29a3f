"""I(z;u,θ): regressions over all stations on forcing and parameters, folded by station.

No one form is best. Soil moisture is mostly a station's mean, which only a stiff linear form carries to
an unseen station; latent heat is a curved function of the weather, which a Gaussian process finds. A
process never sees the constant parameters: it would use them to recognise the station.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..regression.posterior import Posterior
from .folds import levelled
from .inputs import transferable_inputs
from .scaling import Bounds, Ranks, Ridge
from .station import Station, spread

Parameters = Mapping[str, np.ndarray]
"""A station's parameters by name: one value, or a climatology by month or by quarter."""

_SAMPLE_ROWS = 16_000
_FEWEST_ROWS_A_SITE = 60
_MODEL_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows, about equally many from each station."""

    sites: list[str]
    site: np.ndarray
    x: np.ndarray
    n_varying: int
    """The first so many columns of `x` vary in time. The rest are constant parameters."""
    observed: np.ndarray
    simulated: np.ndarray

    @classmethod
    def of(
        cls,
        station: Station,
        parameters: Parameters,
        n_sites: int,
        seed: int = 0,
        simulated: np.ndarray | None = None,
    ) -> "Sample":
        """One station's part of a sample of `n_sites`."""
        y = station.observed * 0 if simulated is None else simulated
        rows = spread(station.paired_with(y), max(_SAMPLE_ROWS // n_sites, _FEWEST_ROWS_A_SITE), seed)
        x, n_varying = transferable_inputs(station, parameters, rows)
        return cls([station.name], np.zeros(len(rows), int), x, n_varying, station.observed[rows], y[rows])

    @classmethod
    def join(cls, parts: Sequence["Sample"]) -> "Sample":
        """The sample of which these are the stations' parts."""
        site = np.repeat(np.arange(len(parts)), [len(part.x) for part in parts])
        x, z, y = map(np.concatenate, zip(*((p.x, p.observed, p.simulated) for p in parts), strict=True))
        return cls([part.sites[0] for part in parts], site, x, parts[0].n_varying, z, y)

    def training_masks(self, folds: Mapping[str, int]) -> dict[int, np.ndarray]:
        fold = np.array([folds[site] for site in self.sites])[self.site]
        return {int(k): fold != k for k in np.unique(fold)}

    def site_means(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The mean of `values`, which belong to `rows`, at each station that has any."""
        starts = np.flatnonzero(np.diff(self.site[rows], prepend=-1))
        return (np.add.reduceat(values, starts, dtype=np.float64).T / np.diff([*starts, len(values)])).T


@dataclass(frozen=True, eq=False)
class PooledFold:
    bounds: Bounds
    ranks: Ranks
    ridge: Ridge
    remainder: Posterior
    between: Ridge
    within: Ridge
    process: Posterior


@dataclass(frozen=True, eq=False)
class PooledRegression:
    fits: dict[str, PooledFold]
    """By fold."""
    fold_of: dict[str, str]
    mean_inputs: dict[str, np.ndarray]
    n_varying: int

    @classmethod
    def fit(
        cls, sample: Sample, folds: Mapping[str, int], seed: int = 0, device: str = "cpu"
    ) -> "PooledRegression":
        fits, varying, ranks = {}, slice(sample.n_varying), Ranks.of(sample.observed)
        for fold, rows in sample.training_masks(folds).items():
            bounds = Bounds.of(sample.x[rows])
            x, z = bounds(sample.x[rows]), levelled(ranks(sample.observed), rows)
            site = np.unique(sample.site[rows], return_inverse=True)[1]
            ridge = Ridge.fit(x, z, penalty=0.5)
            errors = z - ridge.predict(x)
            errors -= sample.site_means(errors, rows)[site]
            remainder, process = _processes([(x[:, varying], errors), (x[:, varying], z)], seed, device)
            x_means, z_means = sample.site_means(x, rows), sample.site_means(sample.observed[rows], rows)
            # A variable's averages all have much the same station mean, so each is held back harder.
            stiffness = np.where(np.arange(x.shape[1]) < sample.n_varying, 4, 1) * 80 / len(x_means)
            between = replace(Ridge.fit(x_means, z_means, stiffness), intercept=float(sample.observed.mean()))
            within = Ridge.fit(
                (x - x_means[site])[:, varying], sample.observed[rows] - z_means[site], penalty=0.03
            )
            fits[str(fold)] = PooledFold(bounds, ranks, ridge, remainder, between, within, process)
        means = sample.site_means(Bounds.of(sample.x)(sample.x)).astype(np.float32)
        fold_of = {site: str(folds[site]) for site in sample.sites}
        return cls(fits, fold_of, dict(zip(sample.sites, means, strict=True)), sample.n_varying)

    def predict(self, site: str, x: np.ndarray) -> dict[str, np.ndarray]:
        """Each form's prediction from the inputs `x`, by the fit that did not see the station."""
        fit, varying = self.fits[self.fold_of[site]], slice(self.n_varying)
        x, mean = fit.bounds(x), fit.bounds(self.mean_inputs[site])
        return {
            "ridge and process": fit.ranks.inverse(
                fit.ridge.predict(x) + fit.remainder.predict(x[:, varying])
            ),
            "two-level ridge": fit.between.predict(mean) + fit.within.predict((x - mean)[:, varying]),
            "pooled process": fit.ranks.inverse(fit.process.predict(x[:, varying])),
        }


@dataclass(frozen=True, eq=False)
class CorrectionFold:
    bounds: Bounds
    ranks: Ranks
    model_ranks: Ranks
    process: Posterior


@dataclass(frozen=True, eq=False)
class Correction:
    """A model's own output, corrected by a pooled regression. It is still a function of u and θ."""

    fits: dict[str, CorrectionFold]
    fold_of: dict[str, str]
    n_varying: int

    @classmethod
    def fit(
        cls, sample: Sample, folds: Mapping[str, int], seed: int = 0, device: str = "cpu"
    ) -> "Correction":
        fits, ranks, model_ranks = {}, Ranks.of(sample.observed), Ranks.of(sample.simulated)
        for fold, rows in sample.training_masks(folds).items():
            x, y = sample.x[rows, : sample.n_varying], model_ranks(sample.simulated[rows])
            bounds, z = Bounds.of(x), levelled(ranks(sample.observed), rows)
            (process,) = _processes([(np.column_stack([bounds(x), y]), z - _MODEL_WEIGHT * y)], seed, device)
            fits[str(fold)] = CorrectionFold(bounds, ranks, model_ranks, process)
        return cls(fits, {site: str(folds[site]) for site in sample.sites}, sample.n_varying)

    def predict(self, site: str, x: np.ndarray, simulated: np.ndarray) -> np.ndarray:
        fit = self.fits[self.fold_of[site]]
        rank = fit.model_ranks(simulated).astype(np.float32)
        change = fit.process.predict(np.column_stack([fit.bounds(x[:, : self.n_varying]), rank]))
        return fit.ranks.inverse(_MODEL_WEIGHT * rank + change)


def _processes(problems: list[tuple[np.ndarray, np.ndarray]], seed: int, device: str) -> list[Posterior]:
    from ..regression.fit import Recipe, fit_posteriors  # scoring with a stored fit needs no torch

    return fit_posteriors(problems, Recipe(192, 24, n_steps=40, batch_size=192), seed, device)
