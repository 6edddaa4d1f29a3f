"""The four quantities of Nearing et al. (2016), counted from square histogram bins."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from .bins import Bins
from .climatology import fit_cycle, harmonics
from .folds import FEWEST_SITES
from .intervals import independent_units, jackknife
from .scoring import numbered
from .skill import MOMENTS
from .split import split
from .station import months

LEVELS = {
    "entropy_nats": "H(z)",
    "forcing_nats": "I(z;u)",
    "parameter_nats": "I(z;u,θ)",
    "model_nats": "I(z;y)",
}
_ROUNDING = 1e-9


class Paired(NamedTuple):
    """The scored steps of one station."""

    observed: np.ndarray
    predictions: Mapping[str, np.ndarray]
    """Keyed by level, less its `_nats`."""
    local_seconds: np.ndarray


class Cells(NamedTuple):
    """The occupied cells of a histogram of z against ŷ, for each independent unit."""

    unit: np.ndarray
    observed: np.ndarray
    predicted: np.ndarray
    n: np.ndarray

    def pooled(self, bins: Bins) -> dict[str, np.ndarray]:
        """All units together, at the middles of the bins."""
        (z, y), n = _add_up([self.observed, self.predicted], self.n)
        return {"observed": bins.middles(z), "predicted": bins.middles(y), "n": n}


class Tally(NamedTuple):
    """All that the scores need of the stations' steps. Its mappings are keyed as the predictions are."""

    n_by_station: np.ndarray
    cells: dict[str, Cells]
    moments: dict[str, dict[str, np.ndarray]]
    """Each station's means of `MOMENTS`."""

    @classmethod
    def of(cls, stations: Iterator[Paired], step_seconds: int, bins: Bins) -> "Tally":
        """Count one station after another, and keep none."""
        sizes, cells, moments = [], defaultdict(list), defaultdict(list)
        for station, unit in _with_units(stations):
            sizes.append(len(unit))
            z, basis = (
                bins.numbers(station.observed),
                harmonics(station.local_seconds, step_seconds),
            )
            for name, predicted in station.predictions.items():
                places, n = _add_up([unit, z, bins.numbers(predicted)], np.ones(len(z)))
                cells[name].append(np.vstack([*places, n]))
                moments[name].append(_moments(np.column_stack([station.observed, predicted]), basis))
        return cls(
            np.array(sizes),
            {name: Cells(*np.hstack(parts)) for name, parts in cells.items()},
            {name: dict(zip(MOMENTS, np.array(rows).T, strict=True)) for name, rows in moments.items()},
        )


def plug_in_split(cells: Mapping[str, Cells]) -> dict[str, float]:
    """The levels and the six ratios, each with `_low` and `_high` from leaving out one unit at a time.

    An absent level is NaN. `structure_nats` is what the last bound holds beyond the model. The intervals
    show how much the stations differ; the plug-in's bias stays in.
    """
    model = cells["model"]
    histograms = [_entropy_terms(model, [model.observed])]
    for its in cells.values():
        histograms += [_entropy_terms(its, bins) for bins in ([its.predicted], [its.observed, its.predicted])]
    wholes, by_unit = zip(*histograms, strict=True)
    sums = np.column_stack([np.bincount(model.unit, model.n), *by_unit])
    shared = np.array(wholes) - sums[:, 1:].sum(0)  # what stays whichever one unit is left out

    def quantities(totals: np.ndarray) -> dict[str, np.ndarray]:
        of_z, *others = np.log(totals[:, 0]) + (totals[:, 1:] + shared).T / totals[:, 0]
        # Rounding must not give a constant some entropy to take shares of.
        of_z = np.where(of_z < _ROUNDING, 0, of_z)
        nats = dict.fromkeys(LEVELS, of_z * np.nan) | {"entropy_nats": of_z}
        for name, of_y, joint in zip(cells, others[::2], others[1::2], strict=True):
            information = of_z + of_y - joint
            nats[f"{name}_nats"] = np.where(information < _ROUNDING, 0, information)
        bound = nats["parameter_nats" if "parameter" in cells else "forcing_nats"]
        return nats | {"structure_nats": bound - nats["model_nats"]} | split(nats)

    names = quantities(sums.sum(0, keepdims=True))
    estimate = jackknife(lambda totals: np.column_stack(list(quantities(totals).values())), sums)
    return {
        f"{name}{end}": float(value)
        for end, values in zip(("", "_low", "_high"), estimate[:3], strict=True)
        for name, value in zip(names, values, strict=True)
    }


def disorder(nats: Mapping[str, float]) -> list[str]:
    """The places where H(z) ≥ I(z;u) ≥ I(z;u,θ) ≥ I(z;y) fails, in words."""
    known = [(symbol, nats[level]) for level, symbol in LEVELS.items() if not np.isnan(nats[level])]
    return [
        f"{lower} exceeds {upper} by {more - less:.3f} nats"
        for (upper, less), (lower, more) in pairwise(known)
        if more > less + _ROUNDING
    ]


def _with_units(stations: Iterator[Paired]) -> Iterator[tuple[Paired, np.ndarray]]:
    """Each station with the independent unit of each step, which is a stretch of time if they are few."""
    first = list(islice(stations, FEWEST_SITES))
    if first:
        sizes = [len(station.observed) for station in first]
        month = months(np.concatenate([station.local_seconds for station in first]))
        units = independent_units(np.repeat(np.arange(len(first)), sizes), month)
        yield from zip(first, np.split(units, np.cumsum(sizes)[:-1]), strict=True)
    for number, station in enumerate(stations, FEWEST_SITES):
        yield station, np.full(len(station.observed), number)


def _moments(values: np.ndarray, basis: np.ndarray) -> list[float]:
    anomalies = values - basis @ fit_cycle(basis, values)
    return [m.mean() for z, y in (values.T, anomalies.T) for m in (z, y, z * z, y * y, z * y)]


def _add_up(columns: Sequence[np.ndarray], n: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The distinct rows of `columns`, and the sum of `n` over each."""
    numbers = numbered(columns)
    firsts = np.unique(numbers, return_index=True)[1]
    return [column[firsts] for column in columns], np.bincount(numbers, n).astype(int)


def _entropy_terms(cells: Cells, bins: Sequence[np.ndarray]) -> tuple[float, np.ndarray]:
    """−Σ n ln n over the histogram of `bins`, and how much of it goes with each unit that is left out."""
    (unit, cell), own = _add_up([cells.unit, numbered(bins)], cells.n)
    total = np.bincount(cell, own)
    return entr(total).sum(), np.bincount(unit, entr(total[cell]) - entr(total[cell] - own))
