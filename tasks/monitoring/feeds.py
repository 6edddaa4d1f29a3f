"""Which feeds have gone stale. A finished study is no feed, however old its last value is."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

from ...warehouse import Snapshot
from ...warehouse.project import Project
from ...warehouse.project.datasets import Series
from .conditions import Condition

_GRACE = timedelta(days=7)
_LIVE = timedelta(days=60)
"""A dataset whose newest value was younger than this when it came is taken for a live feed."""
_RECENT_DELIVERIES = 12

_DELIVERIES = """select dataset, started, reached from (
    select *, lag(reached) over (partition by dataset order by run_id) as before from (
        select dataset, run_id, max(max(last)) over (partition by dataset order by run_id) as reached
        from changes where n_added > 0 group by dataset, run_id))
    join runs using (run_id) where before is null or reached > before order by run_id"""
_NEWEST = "select dataset, max(last) from sensors where flag is null group by dataset"


@dataclass(frozen=True)
class _Feed:
    deliveries: list[tuple[datetime, datetime]]
    """For each run that took the record further: when that was, and how far the record then reached."""
    newest: datetime
    """The last usable value. A feed that sends only flagged ones is stale too."""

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


def stale_feeds(snapshot: Snapshot, project: Project, now: datetime) -> Iterator[Condition]:
    newest, deliveries = dict(snapshot.sql(_NEWEST).iter_rows()), snapshot.sql(_DELIVERIES).rows()
    feeds = {
        name: _Feed(its, newest[name])
        for name, section in project.series.items()
        if name in newest and not section.is_computed
        if (its := [(came, reached) for dataset, came, reached in deliveries if dataset == name])
    }
    for name, feed in feeds.items():
        limit = project.alerts.feeds.get(name, project.alerts.stale_days)
        if limit is False or (limit is None and project.series[name].end):
            continue
        if limit is not None:
            why = f"more than {limit:g} days ago" if now - feed.newest > timedelta(days=limit) else None
        elif _is_live(feed, project.series[name]):
            usual = feed.usual_age
            is_overdue = now - feed.newest > usual + _GRACE
            why = f"and is usually at most {usual.days + 1} days old" if is_overdue else None
        else:
            why = _left_behind(feed, {other: its for other, its in feeds.items() if other != name})
        if why:
            message = f"Waiting for {name}: its newest usable value is from {feed.newest:%Y-%m-%d}, {why}."
            yield Condition("stale feed", name, message)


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
