"""Steps inside a version's own span at which it gives no usable value, though there is an observation.

Scores use only the steps that have a value, so a version could otherwise gain by failing at the hard ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ..lib.benchmark.station import DAY
from ..warehouse import Snapshot
from ..warehouse.pairing import Steps, observation_sources, read_observations, read_steps, stored_as
from ..warehouse.project import Project
from ..warehouse.project.monitoring import Verdicts
from .wording import count

LATE_DAYS = 14
"""A station whose output ends within this many days of the version's newest is late, and has no gap."""

_SITES_AT_ONCE = 32
_SCHEMA = {"site": pl.String, "end": pl.Int64, "is_impossible": pl.Boolean}
_SERIES = """select site, epoch(min(first))::bigint, epoch(max(last))::bigint,
        count(flag) = 0 and sum(seconds) > epoch(max(last)) - epoch(min(first)), bool_or(flag = 'range')
    from sensors where dataset = ? and variable = ? and sensor is null group by site order by site"""
_IMPOSSIBLE = """select site, (epoch(time) - interval_seconds // 2)::bigint as middle from series
    where dataset = ? and variable = ? and sensor is null and flag = 'range' and site in ?"""
_STATED_END = """select epoch(max(last))::bigint from data_deliveries
    where dataset = ? and ? in variables and status = 'in force' and coalesce(forgotten, '[]') = '[]'"""

Span = tuple[int, int]
"""When the first and the last value end, in seconds since 1970."""


class Shares(NamedTuple):
    """Of the observed steps. The unusable ones are the missing and the impossible together."""

    unusable: float
    impossible: float


def own_spans(stated: Mapping[str, Span], stated_end: int | None = None) -> dict[str, Span]:
    """At each station, from its own first value, since stations may join late, to the version's newest.

    `stated_end` is the last time in the version's files, which may have gone on without values.
    """
    newest = max([stated_end or -(2**62), *(last for _, last in stated.values())])
    return {
        site: (first, last if newest - last <= LATE_DAYS * DAY else newest)
        for site, (first, last) in stated.items()
    }


def gaps_at(
    site: str, observed: Steps, simulated: Steps | None, span: Span, impossible: np.ndarray
) -> pl.DataFrame:
    """Rows of `Gaps.steps`. `impossible` has a time within each of the version's impossible values."""
    [target], starts, ends = observed.values, observed.start_seconds, observed.end_seconds
    is_impossible = np.zeros(len(ends) + 1, bool)
    is_impossible[np.searchsorted(ends, impossible[impossible > starts[0]])] = True
    # The first step may be covered only in part.
    is_missing = (starts >= span[0]) & (ends <= span[1])
    if simulated:
        is_missing &= np.isnan(simulated.on(observed, target))
    is_gap = np.isfinite(observed.values[target]) & (is_missing | is_impossible[:-1])
    columns = {"end": ends[is_gap], "is_impossible": is_impossible[:-1][is_gap]}
    return pl.DataFrame({"site": [site] * int(is_gap.sum()), **columns}, _SCHEMA)


@dataclass(frozen=True)
class Gaps:
    """Of one version and target."""

    steps: pl.DataFrame
    """`site`, the step's `end` in seconds since 1970, and `is_impossible`; the others are missing."""
    spans: Mapping[str, Span]

    @classmethod
    def of(cls, by_station: list[pl.DataFrame], spans: Mapping[str, Span]) -> Self:
        return cls(pl.concat([pl.DataFrame(schema=_SCHEMA), *by_station]), spans)

    @classmethod
    def read(cls, snapshot: Snapshot, project: Project, model: str, target: str) -> Self:
        """Only the stations whose record is not plainly whole are read."""
        stored = stored_as(snapshot, model, target)
        held, step = snapshot.sql(_SERIES, [model, stored]).rows(), project.benchmark.step_seconds
        stated_end = snapshot.sql(_STATED_END, [model, stored]).item()
        spans = own_spans({site: (first, last) for site, first, last, *_ in held}, stated_end)
        doubtful = [site for site, _, last, is_whole, _ in held if not is_whole or last < spans[site][1]]
        flagged = {site for site, *_, has_impossible in held if has_impossible}
        sources = observation_sources(snapshot, project, target) if doubtful else {}
        found = []
        for start in range(0, len(doubtful), _SITES_AT_ONCE):
            observed = read_observations(snapshot, sources, target, step, doubtful[start:][:_SITES_AT_ONCE])
            simulated = read_steps(snapshot, model, [target], step, sites=observed)
            middles = {}
            if sites := sorted(flagged.intersection(observed)):
                rows = snapshot.sql(_IMPOSSIBLE, [model, stored, sites])
                middles = {site: its["middle"].to_numpy() for (site,), its in rows.group_by("site")}
            for site, its in observed.items():
                found.append(
                    gaps_at(site, its, simulated.get(site), spans[site], middles.get(site, np.empty(0)))
                )
        if project.models[model].run:  # landaudit itself withholds this output, after a gap in the forcing
            found = [its.filter("is_impossible") for its in found]
        return cls.of(found, spans)

    def within(self, other: "Gaps") -> pl.DataFrame:
        """The steps that also lie inside another version's span."""
        ends = [(site, *span) for site, span in other.spans.items()]
        spans = pl.DataFrame(ends, {"site": pl.String, "first": pl.Int64, "last": pl.Int64}, orient="row")
        return self.steps.join(spans, on="site").filter(pl.col("end").is_between("first", "last"))

    def shares(self, n_scored: int) -> Shares:
        return _shares(self.steps, n_scored + len(self.steps))

    def summary(self, model: str, target: str, n_scored: int, settings: Verdicts) -> list[dict[str, Any]]:
        """The row of `output_gaps`, if there are any gaps."""
        if self.steps.is_empty():
            return []
        shares, n_impossible = self.shares(n_scored), int(self.steps["is_impossible"].sum())
        row = {"model": model, "target": target, "n_sites": self.steps["site"].n_unique()}
        row |= {"n_missing": len(self.steps) - n_impossible, "n_impossible": n_impossible}
        row |= dict(zip(("first", "last"), self._days(), strict=True))
        is_serious = n_impossible > 0 or shares.unusable > settings.margin_unusable
        message = f"{self.sentence(model, n_scored)} Its scores for {target} leave those steps out."
        return [row | {"unusable_fraction": shares.unusable, "is_serious": is_serious, "message": message}]

    def sentence(self, model: str, n_scored: int) -> str:
        n_impossible = int(self.steps["is_impossible"].sum())
        counts = {"missing": len(self.steps) - n_impossible, "impossible": n_impossible}
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in counts.items() if n)
        sites = self.steps["site"].value_counts().sort("count", "site", descending=[True, False])["site"]
        first, last = self._days()
        return (
            f"{model} has no usable value at {100 * self.shares(n_scored).unusable:.3g}% of the observed "
            f"steps in its own span ({kinds}), between "
            f"{first} and {last}, at {count(len(sites), 'station')} (most at {sites[0]})."
        )

    def _days(self) -> tuple[date, date]:
        ends = self.steps["end"].to_numpy()
        return day_of(ends.min()), day_of(ends.max())


def day_of(end_seconds: int) -> date:
    """The date of a step that ends then. Half a day back lies inside a local day anywhere on Earth."""
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=int(end_seconds) - DAY // 2)).date()


def compared_shares(old: Gaps, new: Gaps, n_shared: int, n_new: int) -> tuple[Shares, Shares]:
    """Both versions' shares where their spans overlap. The new one also answers for the rest of its own."""
    ours, theirs = new.within(old), old.within(new)
    n_steps = n_shared + pl.concat([ours, theirs]).n_unique(["site", "end"])
    in_overlap, in_all = _shares(ours, n_steps), new.shares(n_new)
    has_more = len(ours) < len(new.steps)
    return _shares(theirs, n_steps), Shares(*map(max, in_overlap, in_all)) if has_more else in_overlap


def _shares(steps: pl.DataFrame, n_steps: int) -> Shares:
    return Shares(len(steps) / max(n_steps, 1), int(steps["is_impossible"].sum()) / max(n_steps, 1))
