"""What the split needs beside the four levels of information. It is measured once, at training."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from .assessment import Columns, stacked
from .bins import Bins
from .filters import damped, quickened
from .folds import Grouping
from .intervals import independent_units
from .levels import AT_STATION
from .neighbours import FAR, LAGGED, NEAR, from_neighbours
from .per_site import CALIBRATED
from .scoring import Histograms
from .shares import MEASURES
from .stacking import Stack, least_error_weights
from .station import months

EMULATED_AT_STATION, EMULATED_POOLED = "version by station network", "version by pooled network"

_BOTH_SIDES = next(iter(NEAR))
_NEIGHBOURS_IN_RANK = 50
_N_BLOCKS = 10


@dataclass(frozen=True, eq=False)
class Evidence:
    """For each station and month, the count and the sum of each of `MEASURES` over its sampled steps."""

    sites: list[str]
    site: np.ndarray
    month: np.ndarray
    counts: np.ndarray
    sums: np.ndarray

    @classmethod
    def measure(
        cls,
        tables: Mapping[str, Columns],
        grouping: Grouping,
        bins: Bins,
        step_seconds: int,
        seed: int = 0,
        *,
        remembers_a_season: bool = False,
    ) -> "Evidence":
        """From each station's rows, with every predictor and the networks' guesses at the version.

        Errors that last for months are drift, unless the variable itself `remembers_a_season`.
        """
        best = {
            site: _with_neighbours(its, its["observed"], _best_prediction(its), step_seconds)
            for site, its in tables.items()
        }
        table = stacked(best, grouping)
        rows = _left_by_neighbours(table, bins, remembers_a_season) | _squares(table, bins)
        rows.setdefault("with errors a year away", rows["with far errors"])
        whole = stacked(tables, grouping)
        outputs = {"model": whole["simulated"], "damped model": damped(tables, step_seconds)}
        outputs["quickened model"] = quickened(tables, step_seconds)
        outputs |= {name: whole[name] for name in CALIBRATED}
        rows |= {name: _left_by(y, whole["observed"], whole["group"], bins) for name, y in outputs.items()}
        rows |= _control(tables, table, grouping, bins, step_seconds, seed)
        site = np.repeat(np.arange(len(tables)), [len(its["observed"]) for its in tables.values()])
        blocks, block = np.unique(months(table["local_seconds"]) * len(tables) + site, return_inverse=True)
        measured = [rows.get(name, np.full(len(site), np.nan)) for name in MEASURES]
        counts, sums = (
            np.column_stack([np.bincount(block, form(values)) for values in measured]).astype(np.float32)
            for form in (np.isfinite, np.nan_to_num)
        )
        return cls(list(tables), blocks % len(tables), blocks // len(tables), counts, sums)

    def by_unit(self, site: np.ndarray, month: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each independent unit's counts and sums, and the unit of each of these sites and months."""
        unit = independent_units(
            np.append(site, np.array(self.sites)[self.site]), np.append(month, self.month)
        )
        totals = np.zeros((unit.max() + 1, 2 * len(MEASURES)))
        np.add.at(totals, unit[len(site) :], np.hstack([self.counts, self.sums]))
        return totals, unit[: len(site)]


def _best_prediction(table: Columns) -> np.ndarray:
    candidates = np.column_stack([table[name] for name in (*AT_STATION, "simulated")])
    candidates = np.where(np.isfinite(candidates), candidates, table["simulated"][:, None])
    return candidates @ least_error_weights(candidates - table["observed"][:, None])


def _with_neighbours(
    table: Columns, observed: np.ndarray, predicted: np.ndarray, step_seconds: int
) -> Columns:
    """On the rows that have a prediction."""
    known = np.isfinite(predicted)
    z, prediction, seconds = observed[known], predicted[known], table["local_seconds"][known]
    rows = {"observed": z, "prediction": prediction, "local_seconds": seconds}
    return rows | from_neighbours(z, prediction, seconds, step_seconds)


def _groups(table: Columns) -> np.ndarray:
    """Blocks of time take the place of the one period that a control holds out."""
    group = table["group"]
    return group if np.ptp(group) else np.arange(len(group)) * _N_BLOCKS // len(group)


def _left_by_neighbours(table: Columns, bins: Bins, looks_a_year_away: bool = False) -> Columns:
    z, group, prediction = table["observed"], _groups(table), table["prediction"]
    predictors = {"alone": prediction} | {name: table[name] for name in NEAR}
    for name, columns in list(FAR.items())[: 1 + looks_a_year_away]:
        far = np.column_stack([table[column] for column in columns])
        predictors[name] = prediction + far @ nnls(far, z - prediction)[0]
    left = {name: _left_by(values, z, group, bins) for name, values in predictors.items()}
    densities = {name: -nats for name, nats in left.items()}
    return left | {"with near errors": -Stack.fit(densities, group).score(densities, group)}


def _left_by(predicted: np.ndarray, observed: np.ndarray, group: np.ndarray, bins: Bins) -> np.ndarray:
    histograms = Histograms.fit(observed, predicted, group, bins)
    return histograms.surprise(observed) - histograms.score(observed, predicted, group)


def _squares(table: Columns, bins: Bins) -> Columns:
    errors = table["observed"] - table["prediction"]
    squares = {
        "error squared": errors**2,
        "near error squared": (table["observed"] - table[_BOTH_SIDES]) ** 2,
        "change in one step": (errors - table[LAGGED[0]]) ** 2 / 2,
        "change in two steps": (errors - table[LAGGED[1]]) ** 2 / 2,
    }
    # All on the same rows, since the split sets them against each other.
    is_whole = np.isfinite(table[LAGGED[0]] + table[LAGGED[1]])
    return {name: np.where(is_whole, values / bins.width**2, np.nan) for name, values in squares.items()}


def _control(
    tables: Mapping[str, Columns],
    real: Columns,
    grouping: Grouping,
    bins: Bins,
    step_seconds: int,
    seed: int,
) -> Columns:
    whole = stacked(tables, grouping)
    ends = np.cumsum([len(its["observed"]) for its in tables.values()])
    plain, scale = _scales(
        *(np.split(values, ends[:-1]) for values in (real["prediction"], whole["simulated"]))
    )
    y, is_emulated = whole["simulated"], np.isfinite(whole[EMULATED_AT_STATION])
    noise = _noise_like(real, y, np.random.default_rng(seed))

    def as_measured(factor: float) -> np.ndarray:
        """No snow, or no flow, must not go below zero, where it would fill a bin that no sensor does."""
        floor = 0 if min(whole["observed"].min(), y.min()) >= 0 else -np.inf
        return np.maximum(y * factor + noise, floor)

    emulated = {
        site: _with_neighbours(its, its_z, its[EMULATED_AT_STATION] * scale, step_seconds)
        for (site, its), its_z in zip(tables.items(), np.split(as_measured(scale), ends[:-1]), strict=True)
        if np.isfinite(its[EMULATED_AT_STATION]).any()
    }
    if not emulated:
        return {}
    on_one_fold = stacked(emulated, grouping)
    left = _left_by_neighbours(on_one_fold, bins)
    # What is lost at an unseen station is mostly its mean, which is no easier for a sluggish version.
    # Both are measured on the same rows, since histograms of fewer rows lose more.
    z, group = as_measured(plain)[is_emulated], _groups(on_one_fold)
    for name, column in {"at a known station": EMULATED_AT_STATION, "pooled": EMULATED_POOLED}.items():
        if column in whole:
            left[name] = _left_by(whole[column][is_emulated] * plain, z, group, bins)
    rows = {f"control {name}": np.full(len(y), np.nan) for name in left}
    for name, values in left.items():
        rows[f"control {name}"][is_emulated] = values
    return rows


def _scales(predicted: list[np.ndarray], simulated: list[np.ndarray]) -> tuple[float, float]:
    """What brings a version's changes to the size of the observations', whatever its own unit.

    A sluggish version is easier to learn than the truth, so the second factor counts each step's change.
    """

    def ratio(order: int) -> float:
        ours, theirs = (
            sum(np.diff(x, order).std() for x in its if len(x) > 1) for its in (predicted, simulated)
        )
        return ours / (theirs or np.inf)

    return ratio(0), float(np.clip(ratio(1), ratio(0), 2 * ratio(0)))


def _noise_like(real: Columns, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each value, what the neighbours left unexplained at a step of about the same rank."""
    errors = (real["observed"] - real[_BOTH_SIDES])[np.argsort(real[_BOTH_SIDES])]
    rank = np.argsort(np.argsort(values))
    shift = rng.integers(-_NEIGHBOURS_IN_RANK, _NEIGHBOURS_IN_RANK + 1, len(values))
    return errors[np.clip(rank + shift, 0, len(errors) - 1)]
