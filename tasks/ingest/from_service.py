"""Stage what a service gives, a batch at a time."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date

import polars as pl

from ...warehouse.errors import InputError, LandauditError
from ...warehouse.results import to_json
from ...warehouse.series import Conflict
from ..sources.base import Delivery
from .intake import BATCH_FILES, BATCH_ROWS, Intake, describe
from .ledger import Entry, retire
from .reading import Reading

_MOST_PROBLEMS = 10
_DAYS = """select (time - interval 1 second)::date from series
    where dataset = $dataset and site = $site and variable in $variables
        and ($sensor::text is null or sensor = $sensor)
    group by all having count(distinct time) > 1"""


class ServiceIntake:
    def __init__(self, intake: Intake) -> None:
        self.intake, self.service = intake, intake.section.service or ""
        retire(intake.entries, {self.service})
        self.entry = intake.new_entry(self.service)
        series = ["site", "variable", "sensor"]
        self._held = intake.held().group_by(series).agg(pl.min("first"), pl.max("last")).sort(series)
        self._problems: list[str] = []
        intake.reading.context = replace(intake.reading.context, stored_days=self._stored_days)
        self._replies = replies(intake.reading, self._held, self.entry, self._problems)

    def stage_batch(self) -> bool:
        """Whether the service has more to give."""
        intake = self.intake
        intake.follow_keys(intake.stale())
        batch: list[pl.DataFrame] = []
        sites: set[str] = set()
        has_more = False
        for reply, its_sites in self._replies:
            intake.on_read()
            intake.left_out |= reply.left_out
            if reply.series is not None:
                batch.append(reply.series)
                sites.update(its_sites)
            if has_more := len(batch) >= BATCH_FILES or sum(map(len, batch)) >= BATCH_ROWS:
                break
        intake.book.in_use.update(sites)
        if batch:
            self._store(batch, sorted(sites))
        intake.mark_current(intake.deliveries)
        intake.update.finish()
        if not has_more:
            intake.notes += (self.entry.notes or "").splitlines()
            self.entry.note(*(f"{why}, and left out: {site}" for site, why in intake.left_out.items()))
            conclude(self.entry, self._problems, is_empty=self._held.is_empty())
        return has_more

    def _store(self, batch: list[pl.DataFrame], sites: list[str]) -> None:
        intake, delivery = self.intake, self.intake.new_delivery(self.service)
        delivery.sites, delivery.keys = sites, to_json(intake.keys)
        intake.enter(delivery)
        intake.rank()
        while batch:
            try:
                frames = [(delivery.delivery, intake.prepared(rows, delivery)) for rows in batch]
                intake.update.apply(frames, is_complete=True)
                break
            except Conflict as conflict:
                self._problems += conflict.causes.values()
                batch = [rows for place, rows in enumerate(batch) if place not in conflict.causes]
        for rows in batch:
            describe(delivery, self.entry, rows)
        if delivery.delivery not in intake.update.sources_written:
            intake.deliveries.pop()

    def _stored_days(self, site: str, variables: Collection[str], sensor: str | None) -> set[date]:
        bindings = {"dataset": self.intake.name, "site": site, "variables": list(variables), "sensor": sensor}
        return set(self.intake.snapshot.sql(_DAYS, bindings).to_series())


def replies(
    reading: Reading, held: pl.DataFrame, entry: Entry, problems: list[str]
) -> Iterator[tuple[Delivery, list[str]]]:
    """Each usable reply with its sites. What goes wrong is added to `problems`."""
    try:
        for reply in reading.reader.fetch(reading.context, held):
            problems += reply.problems
            entry.note(*reply.notes)
            try:
                yield reading.accept(reading.take_sites(reply), may_be_empty=True)
            except InputError as error:
                problems.append(str(error))
    except Exception as error:
        # An unforeseen error's text could hold an address with a token in it.
        is_ours = isinstance(error, LandauditError)
        problems.append(str(error) if is_ours else f"fetching stopped with {type(error).__name__}")


def conclude(entry: Entry, problems: list[str], *, is_empty: bool) -> None:
    if problems := list(dict.fromkeys(problems)):
        more = f"; and {len(problems) - _MOST_PROBLEMS} more" * (len(problems) > _MOST_PROBLEMS)
        entry.refuse("; ".join(problems[:_MOST_PROBLEMS]) + more)
    elif is_empty and not entry.n_values:
        entry.refuse("; ".join(filter(None, ["the service gave no values", entry.notes])))
