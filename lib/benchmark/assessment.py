"""Score one version: each level of information by the best predictor open to it.

The model's output is a function of forcing and parameters, and the parameters are a function of the
station, so a predictor that is valid at one level is valid at those above it. No other version's output
enters, so adding a version moves nobody else's numbers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from .climatology import fit_cycle, harmonics
from .folds import FEWEST_SITES, TimeFolds, site_folds
from .pooled import Correction, Sample
from .scoring import Histograms
from .stacking import Stack
from .station import YEAR, Station, spread, within

POOLED = ("ridge and process", "two-level ridge", "pooled process")
_WITH_MODEL = ("corrected model", "ridge with model", "process with model")
_AT_STATION = ("station regression", "climatology", "station regression with model")
_REFERENCE_YEARS = 2
_CYCLE_ROWS = 20_000

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Case:
    """A version at one station, beside the held-out predictions of the regressions that never see it."""

    station: Station
    simulated: np.ndarray
    """On the station's steps."""
    predictions: Mapping[str, np.ndarray]
    """On the station's usable steps."""
    inputs: np.ndarray | None
    """Those of the pooled regression, on the usable steps too."""

    @cached_property
    def rows(self) -> np.ndarray:
        return self.station.paired_with(self.simulated)

    def on_rows(self, values: np.ndarray) -> np.ndarray:
        """Of values on the usable steps, those on the paired ones."""
        if len(values) == len(self.rows):
            return values
        return values[np.isfinite(self.simulated[self.station.usable])]


def fit_cycles(station: Station, simulated: np.ndarray, seed: int = 0) -> np.ndarray:
    """The seasonal cycles of the observations and of a version, on the steps that both have."""
    rows = spread(station.paired_with(simulated), _CYCLE_ROWS, seed)
    both = np.column_stack([station.observed[rows], simulated[rows]])
    return fit_cycle(harmonics(station.local_seconds[rows], station.step_seconds), both)


@dataclass(frozen=True, eq=False)
class Predictors:
    """What turns a version's cases into rows to be scored."""

    group_of: dict[str, int]
    time_folds: TimeFolds | None
    """With few stations, histograms leave out a period and not a station."""
    cycles: dict[str, np.ndarray]
    correction: Correction | None

    @classmethod
    def fit(
        cls,
        groups: Mapping[str, str],
        local_seconds: np.ndarray,
        cycles: dict[str, np.ndarray],
        sample: Sample | None,
        seed: int = 0,
        device: str = "cpu",
    ) -> "Predictors":
        """For the stations in `cycles`. `local_seconds` has a step of every month that the version pairs."""
        groups = {site: groups[site] for site in cycles}
        numbers = {group: number for number, group in enumerate(sorted(set(groups.values())))}
        time_folds = correction = None
        if len(numbers) < FEWEST_SITES:
            time_folds = TimeFolds.covering(local_seconds)
        elif sample:
            correction = Correction.fit(sample, site_folds(groups), seed, device)
        return cls({site: numbers[group] for site, group in groups.items()}, time_folds, cycles, correction)

    def columns(self, case: Case) -> Columns:
        """On the case's paired rows: the observation, and every predictor of it."""
        station, rows = case.station, case.rows
        seconds, z, y = station.local_seconds[rows], station.observed[rows], case.simulated[rows]
        seasonal = harmonics(seconds, station.step_seconds) @ self.cycles[station.name].astype(np.float32)
        group = self.time_folds.of(seconds) if self.time_folds else self.group_of[station.name]
        columns = {name: case.on_rows(values) for name, values in case.predictions.items()}
        columns |= {
            "group": np.broadcast_to(group, len(rows)).astype(np.int32),
            "local_seconds": seconds,
            "observed": z,
            "model": y,
            "observed_anomaly": (z - seasonal[:, 0]).astype(np.float32),
            "simulated_anomaly": (y - seasonal[:, 1]).astype(np.float32),
        }
        # Fixed blends: weights fitted to these rows would not be held out.
        columns["station regression with model"] = (
            columns["station regression"] * 0.75 + (columns["climatology"] + columns["simulated_anomaly"]) / 4
        )
        if self.correction and case.inputs is not None:
            columns["corrected model"] = self.correction.predict(station.name, case.on_rows(case.inputs), y)
            columns["ridge with model"] = (columns["ridge and process"] * 0.75 + y / 4).astype(np.float32)
            columns["process with model"] = (columns["pooled process"] * 0.75 + y / 4).astype(np.float32)
        return columns


@dataclass(frozen=True, eq=False)
class Assessment:
    """All that is needed to score a version's steps, including those that arrive later."""

    predictors: Predictors
    histograms: dict[str, Histograms]
    stacks: dict[str, Stack]
    """How the predictors are combined, by the name of the score that they give."""

    @classmethod
    def fit(
        cls,
        predictors: Predictors,
        tables: Sequence[Columns],
        bin_width: float,
        reference_period: tuple[date, date] | None = None,
    ) -> "Assessment":
        """From each station's columns. The reference period is by default each one's first two years."""
        table = {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
        if reference_period:
            is_reference = within(reference_period, table["local_seconds"])
        else:
            is_reference = np.concatenate([_first_years(each["local_seconds"]) for each in tables])
        z, group = table["observed"], table["group"]
        at_any_station = ["model", *(POOLED + _WITH_MODEL if predictors.correction else ())]
        histograms = {"model": Histograms.fit(z, table["model"], group, bin_width)} | {
            name: regression_histograms(z, table[name], group, bin_width)
            for name in (*at_any_station[1:], *_AT_STATION)
        }
        nats = {name: fitted.score(z, table[name], group) for name, fitted in histograms.items()}

        def best(names: Sequence[str], *floors: Stack) -> Stack:
            options = (*floors, Stack.fit({name: nats[name] for name in names}, group))
            return max(options, key=lambda stack: stack.score(nats, group).sum(dtype=np.float64))

        stacks, floor = {}, Stack.only("model")
        if predictors.correction:
            stacks["pooled_regression_nats"] = pooled = best(POOLED)
            stacks["parameter_nats"] = floor = best(at_any_station, floor, pooled)
        stacks["forcing_nats"] = best(list(nats), floor)
        used = {"model", "station regression", "climatology"}.union(*(s.names for s in stacks.values()))
        histograms = {name: histograms[name] for name in sorted(used)}
        values, anomalies = (z, table["model"]), (table["observed_anomaly"], table["simulated_anomaly"])
        histograms["anomaly"] = Histograms.fit(*anomalies, group, bin_width)
        for name, (ours, theirs) in (("reference", values), ("reference anomaly", anomalies)):
            rows = is_reference
            histograms[name] = Histograms.fit(ours[rows], theirs[rows], group[rows], bin_width)
        return cls(predictors, histograms, stacks)

    def score(self, table: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Each row's information at each level. Levels that this version has no bound for are left out."""
        z, group = table["observed"], table["group"]
        values, anomalies = (z, table["model"]), (table["observed_anomaly"], table["simulated_anomaly"])
        nats = {name: h.score(z, table[name], group) for name, h in self.histograms.items() if name in table}
        scores = {
            "entropy_nats": self.histograms["model"].surprise(z),
            **{level: stack.score(nats, group) for level, stack in self.stacks.items()},
            "model_nats": nats["model"],
            "climatology_nats": nats["climatology"],
            "site_regression_nats": nats["station regression"],
            "anomaly_nats": self.histograms["anomaly"].score(*anomalies, group),
            "reference_nats": self.histograms["reference"].score(*values, group),
            "reference_anomaly_nats": self.histograms["reference anomaly"].score(*anomalies, group),
        }
        if pooled := self.stacks.get("pooled_regression_nats"):
            scores["pooled_prediction"] = pooled.average(table, group)
        return scores

    def winner(self, level: str, site: str | None = None) -> str | None:
        """The heaviest predictor behind the score `level`, at a station or over all."""
        if level not in self.stacks:
            return None
        by_station = site is not None and not self.predictors.time_folds
        return self.stacks[level].winner(self.predictors.group_of[site] if site and by_station else None)


def _first_years(local_seconds: np.ndarray) -> np.ndarray:
    return local_seconds < local_seconds[0] + _REFERENCE_YEARS * YEAR


def regression_histograms(
    observed: np.ndarray, predicted: np.ndarray, group: np.ndarray, bin_width: float
) -> Histograms:
    """Histograms for held-out predictions, which earn nothing if they run against the observations.

    A regression that has learnt nothing errs away from whatever was left out of it. That is an echo of the
    folds, and no information, though a histogram could read it backwards.
    """
    known = np.isfinite(predicted)
    if known.any() and (observed[known] - observed[known].mean()) @ predicted[known] <= 0:
        predicted = np.full_like(predicted, np.nan)
    return Histograms.fit(observed, predicted, group, bin_width)
