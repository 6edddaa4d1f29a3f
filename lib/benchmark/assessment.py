"""A version's own scores: what its output tells of the observations. They need no regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from .bins import Bins
from .climatology import fit_cycle, harmonics
from .folds import Grouping
from .scoring import Histograms
from .station import YEAR, Station, spread, within

_REFERENCE_YEARS = 2
_CYCLE_ROWS = 20_000

Columns = dict[str, np.ndarray]


def fit_cycles(station: Station, simulated: np.ndarray, seed: int = 0) -> np.ndarray:
    """The seasonal cycles of the observations and of a version, on the steps that both have."""
    rows = spread(station.paired_with(simulated), _CYCLE_ROWS, seed)
    both = np.column_stack([station.observed[rows], simulated[rows]])
    return fit_cycle(harmonics(station.local_seconds[rows], station.step_seconds), both)


def paired_columns(station: Station, simulated: np.ndarray, cycles: np.ndarray) -> Columns:
    """The steps that have both an observation and the version's value, with their anomalies."""
    rows = station.paired_with(simulated)
    seconds, z, y = station.local_seconds[rows], station.observed[rows], simulated[rows]
    seasonal = harmonics(seconds, station.step_seconds) @ cycles.astype(np.float32)
    return {
        "local_seconds": seconds,
        "observed": z,
        "simulated": y,
        "observed_anomaly": (z - seasonal[:, 0]).astype(np.float32),
        "simulated_anomaly": (y - seasonal[:, 1]).astype(np.float32),
    }


def stacked(tables: Mapping[str, Columns], grouping: Grouping) -> Columns:
    """The stations' columns one after another, with each row's `group`."""
    table = {
        name: np.concatenate([its[name] for its in tables.values()]) for name in next(iter(tables.values()))
    }
    return table | {
        "group": np.concatenate([grouping.of(site, its["local_seconds"]) for site, its in tables.items()])
    }


@dataclass(frozen=True, eq=False)
class Assessment:
    """All that is needed to score a version's steps, including those that arrive later."""

    grouping: Grouping
    cycles: dict[str, np.ndarray]
    histograms: dict[str, Histograms]
    """By the name of the score that they give."""

    @classmethod
    def fit(
        cls,
        tables: Mapping[str, Columns],
        cycles: Mapping[str, np.ndarray],
        groups: Mapping[str, str],
        bins: Bins,
        reference_period: tuple[date, date] | None = None,
    ) -> "Assessment":
        """From each station's `paired_columns`. The reference period is by default its first two years."""
        seconds = [its["local_seconds"] for its in tables.values()]
        grouping = Grouping.fit({site: groups[site] for site in tables}, np.concatenate(seconds))
        table = stacked(tables, grouping)
        if reference_period:
            is_reference = within(reference_period, table["local_seconds"])
        else:
            is_reference = np.concatenate([its < its[0] + _REFERENCE_YEARS * YEAR for its in seconds])
        histograms = {}
        for name, (z, y) in _compared(table).items():
            rows = is_reference if name.startswith("reference") else slice(None)
            histograms[name] = Histograms.fit(z[rows], y[rows], table["group"][rows], bins)
        return cls(grouping, dict(cycles), histograms)

    def score(self, site: str, table: Mapping[str, np.ndarray]) -> Columns:
        """The information in each row of a station's `paired_columns`. Empty if nothing can be held out."""
        if not self.grouping.can_hold_out:
            return {}
        group = self.grouping.of(site, table["local_seconds"])
        scores = {name: self.histograms[name].score(*both, group) for name, both in _compared(table).items()}
        return {"entropy_nats": self.histograms["model_nats"].surprise(table["observed"]), **scores}


def _compared(table: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    values, anomalies = (
        (table["observed"], table["simulated"]),
        (table["observed_anomaly"], table["simulated_anomaly"]),
    )
    return {
        "model_nats": values,
        "anomaly_nats": anomalies,
        "reference_nats": values,
        "reference_anomaly_nats": anomalies,
    }
