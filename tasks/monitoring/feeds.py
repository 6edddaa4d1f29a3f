"""Which feeds have gone stale, wholly or in part. A finished study is no feed, however old it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

import polars as pl

from ...warehouse import Snapshot
from ...warehouse.errors import listed, suggest
from ...warehouse.project import Project
from ...warehouse.project.datasets import Series
from ..ingest.future import CLOCK_SLACK
from .condition import Condition

_GRACE = timedelta(days=7)
_LIVE = timedelta(days=60)
"""A dataset whose newest value was younger than this when it came is taken for a live feed."""
_RECENT_DELIVERIES = 12
_PART_GRACE = timedelta(days=30)
"""Single stations are often silent for a week or two, and then catch up."""
_HISTORY = timedelta(days=365)
"""A station or variable that had ended this long before the feed was first read is no part of the feed."""

_ADDITIONS = """select dataset, started, max(last) from changes join runs using (run_id)
    where n_added > 0 group by dataset, run_id, started order by run_id"""
# A probe in frozen soil still works, though its values are not used.
_SERIES = """select dataset, site, variable, max(last) filter (flag is null) as usable,
        coalesce(max(last) filter (flag is null or flag = 'frozen'), min(first)) as alive,
        epoch(max(last) - min(first)) / greatest(sum(n) - 1, 1) as spacing_seconds,
        bool_or(sensor is null) as is_paired
    from sensors where flag is distinct from 'future'
        and (site in (select site from site_details) or not exists (from site_details))
    group by all order by all"""
_NEWEST_UNTIL = """select site, variable, max(time) as usable, max(time) as alive from series
    where dataset = ? and flag is null and time <= ? group by all"""


@dataclass(frozen=True)
class _Feed:
    deliveries: list[tuple[datetime, datetime]]
    """For each run that took the record further: when that was, and how far the record then reached."""
    series: pl.DataFrame
    """Its rows of `_SERIES`."""

    @property
    def newest(self) -> datetime:
        """The last usable value. A feed that sends only flagged ones is stale too."""
        return self.series.select(pl.max("usable").fill_null(pl.min("alive"))).item()

    def reach_at(self, time: datetime) -> datetime | None:
        return max((reached for came, reached in self.deliveries if came <= time), default=None)

    @property
    def usual_age(self) -> timedelta:
        """How old the newest value tends to get before more comes: the feed's delay plus its rhythm."""
        recent = self.deliveries[-_RECENT_DELIVERIES:]
        ages = [came - before for (_, before), (came, _) in pairwise(recent) if before > came - 3 * _LIVE]
        came, reached = recent[-1]
        seconds = median(age.total_seconds() for age in ages or [min(came - reached, _LIVE)])
        return timedelta(seconds=max(seconds, 0))


def unknown_feeds(snapshot: Snapshot, project: Project) -> list[str]:
    """A message for each key of `[alerts] feeds` that names no dataset, or no part of one."""
    problems = []
    for key in sorted(project.alerts.feeds.keys() - project.series.keys()):
        name, _, part = key.partition(", ")
        if name not in project.series:
            problems.append(f"[alerts] feeds: no dataset is named {name!r}; {suggest(name, project.series)}.")
            continue
        query = "select distinct unnest([site, variable]) from sensors where dataset = ?"
        if (known := set(snapshot.sql(query, [name]).to_series())) and part not in known:
            hint = suggest(part, known)
            problems.append(f"[alerts] feeds: {name} has no station or variable {part!r}; {hint}.")
    return problems


def stale_feeds(snapshot: Snapshot, project: Project, now: datetime) -> Iterator[Condition]:
    feeds = dict(_feeds(snapshot, project, now))
    for name, feed in feeds.items():
        section, limit = project.series[name], project.alerts.feeds.get(name, project.alerts.stale_days)
        if limit is False or (limit is None and section.end):
            continue
        patience = None
        if limit is not None:
            patience, why = timedelta(days=limit), f"more than {limit:g} days ago"
        elif _is_live(feed, section):
            patience = feed.usual_age + _GRACE
            why = f"and is usually at most {feed.usual_age.days + 1} days old"
        else:
            why = _left_behind(feed, {other: its for other, its in feeds.items() if other != name}) or ""
        if why and (patience is None or now - feed.newest > patience):
            problem = f"Waiting for {name}: its newest usable value is from {feed.newest:%Y-%m-%d}, {why}."
            yield _stale(name, problem, section)
        if patience is not None:
            yield from _stopped_parts(name, feed, project, max(patience, _PART_GRACE))


def _feeds(snapshot: Snapshot, project: Project, now: datetime) -> Iterator[tuple[str, _Feed]]:
    """Values that lie in the future say nothing of a feed's health, whether they were flagged or not."""
    stored, additions = snapshot.sql(_SERIES), snapshot.sql(_ADDITIONS)
    for name, section in project.series.items():
        series = stored.filter(dataset=name)
        if section.is_computed or series.is_empty():
            continue
        if series.select((pl.col("alive") > now + CLOCK_SLACK).any()).item():
            series = series.update(snapshot.sql(_NEWEST_UNTIL, [name, now]), on=["site", "variable"])
            series = series.filter(pl.col("alive") <= now)
        deliveries: list[tuple[datetime, datetime]] = []
        for _, came, reached in additions.filter(dataset=name).iter_rows():
            if reached > came + CLOCK_SLACK:
                reached = snapshot.sql(_NEWEST_UNTIL, [name, came])["usable"].max()
            if reached and (not deliveries or reached > deliveries[-1][1]):
                deliveries.append((came, reached))
        if deliveries and len(series):
            yield name, _Feed(deliveries, series)


def _stopped_parts(name: str, feed: _Feed, project: Project, patience: timedelta) -> Iterator[Condition]:
    """Variables that have stopped everywhere, then stations at which any other variable has stopped."""
    section, limits = project.series[name], project.alerts.feeds
    since = min(feed.deliveries[0]) - _HISTORY
    series = feed.series.filter("is_paired", pl.col("alive") > since)
    if section.variables:
        series = series.filter(pl.col("variable").is_in(section.variables))
    allowed = pl.max_horizontal(patience, pl.duration(seconds=3 * pl.col("spacing_seconds").cast(pl.Int64)))
    for key, limit in limits.items():
        dataset, _, part = key.partition(", ")
        is_its = pl.lit(dataset == name) & ((pl.col("site") == part) | (pl.col("variable") == part))
        if limit is False:
            series = series.filter(~is_its)
        else:
            allowed = pl.when(is_its).then(timedelta(days=limit)).otherwise(allowed)
    series = series.with_columns(has_stopped=feed.newest - pl.col("alive") > allowed)
    is_everywhere = pl.col("has_stopped").all().over("variable")
    while_rest = f"while the rest of the dataset goes on to {feed.newest:%Y-%m-%d}"
    variables = series.filter(is_everywhere).group_by("variable", maintain_order=True).agg(pl.max("alive"))
    for variable, last in variables.iter_rows():
        problem = f"{name} has had no usable {variable} at any station since {last:%Y-%m-%d}, {while_rest}."
        yield _stale(f"{name}, {variable}", problem, section)
    stations = series.filter("has_stopped", ~is_everywhere).group_by("site", maintain_order=True)
    for site, its, last in stations.agg("variable", pl.max("alive")).iter_rows():
        problem = f"{name} has had no usable {listed(its)} from {site} since {last:%Y-%m-%d}, {while_rest}."
        yield _stale(f"{name}, {site}", problem, section)


def _stale(subject: str, problem: str, section: Series) -> Condition:
    source = f"the service {section.service} has" if section.service else f"the files at {section.path} have"
    advice = (
        f"check whether {source} newer values, and whether the view `coverage` counts them as flagged. "
        f'If no more will come, add `"{subject}" = false` to `feeds` under [alerts].'
    )
    return Condition.of("stale feed", subject, problem, advice)


def _is_live(feed: _Feed, section: Series) -> bool:
    return section.service is not None or any(came - reached < _LIVE for came, reached in feed.deliveries)


def _left_behind(feed: _Feed, others: dict[str, _Feed]) -> str | None:
    """Where past data is still being added: another dataset that was level with this one and has moved on."""
    came, reached = feed.deliveries[-1]
    for name, other in others.items():
        then = other.reach_at(came)
        if then and abs(then - reached) <= _GRACE and other.deliveries[-1][1] > max(then, reached) + _GRACE:
            return f"while {name} has gone on to {other.deliveries[-1][1]:%Y-%m-%d}"
    return None
