"""Take deliveries back, whole or in part, as if they had never arrived."""

import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from ...warehouse.deliveries import FORGOTTEN, IN_FORCE, REPLACED, StoredDelivery
from ...warehouse.errors import UsageError, suggest
from ...warehouse.project import Project
from ...warehouse.project.datasets import Series
from ...warehouse.reader import Snapshot
from .arrivals import ROLES, Listing, list_dataset
from .from_files import FileIntake
from .intake import Intake
from .ledger import Ledger
from .sites import SiteBook
from .upgrade import migrate, recognise_migrated

_ROLES = [role for role in ROLES if role != "parameters"]
_DAY = """(time + to_seconds((coalesce(utc_offset_hours, 0) * 3600)::bigint - interval_seconds // 2))::date"""
_GOING = f"""select source as file, count(distinct site) as sites,
        min({_DAY}) as first,
        max({_DAY}) as last, count(*) as n
    from series left join sites using (site)
    where dataset = $dataset
        and (delivery in $numbers::int[] or (delivery is null and source in $old::text[]))
        and ($site::text is null or site = $site) and {_DAY} between $first and $last
    group by all order by all"""


@dataclass(frozen=True)
class Selection:
    """What to forget of a dataset. Each part that is given narrows it."""

    dataset: str
    file: str | None = None
    site: str | None = None
    first: date | None = None
    last: date | None = None
    since_run: int | None = None
    is_earlier_only: bool = False
    """Only what the file held before its latest content."""

    @property
    def is_whole(self) -> bool:
        """Whether whole deliveries go."""
        return not (self.site or self.first or self.last)

    def meets(self, delivery: StoredDelivery) -> bool:
        """Whether the delivery may have values at the site."""
        return not self.site or delivery.sites is None or self.site in delivery.sites


class Forgetting:
    def __init__(self, project: Project, snapshot: Snapshot, run_id: int, selection: Selection) -> None:
        self.selection, name = selection, selection.dataset
        self.book, self.ledger = SiteBook(snapshot), Ledger(snapshot)
        migrate(project, snapshot, self.book, self.ledger)
        stored = {each: role for role, each in self.ledger.datasets if role in _ROLES}
        role = next((role for role in _ROLES if name in getattr(project, role)), stored.get(name))
        if role is None and name in project.parameters:
            raise UsageError(
                f"{name} is a parameter set, which is always its table as it is. Edit the table."
            )
        if role is None:
            raise UsageError(f"There is no dataset {name!r}; {suggest(name, {*project.series, *stored})}.")
        section = project.series.get(name) or Series(path=name)
        if section.is_computed:
            raise UsageError(f"landaudit computes {name} itself. Forget the data that it is computed from.")
        self.intake = Intake(project, snapshot, run_id, self.book, self.ledger, role, name, section)
        is_listed = name in project.series and section.path
        self.listing = list_dataset(project, section, self.intake.entries) if is_listed else Listing()
        recognise_migrated(self.intake.deliveries, self.listing.files.values())
        self.chosen = self._chosen()

    def going(self) -> pl.DataFrame:
        """By file, the stored values that would go: `file, sites, first, last, n`."""
        selection, numbers = self.selection, [each.delivery for each in self.chosen]
        self.intake.rank()
        old = [path for path, number in self.intake.update.precedence.migrated.items() if number in numbers]
        bindings = {"dataset": selection.dataset, "numbers": numbers, "old": old, "site": selection.site}
        days = {"first": selection.first or date.min, "last": selection.last or date.max}
        return self.intake.snapshot.sql(_GOING, bindings | days)

    def still_there(self) -> list[str]:
        """The files on disk whose content is among what goes."""
        contents = {each.checksum for each in self.chosen}
        return [name for name, file in self.listing.files.items() if file.checksum in contents]

    def stage(self) -> None:
        intake, selection, numbers = self.intake, self.selection, {each.delivery for each in self.chosen}
        first, last = (day.isoformat() if day else None for day in (selection.first, selection.last))
        part = [selection.site, first, last]
        is_going = pl.col("source").is_in(numbers) & intake.selection(selection.site, first, last)
        spans = intake.spans(self.chosen)
        for each in self.chosen:
            if selection.is_whole:
                each.status, each.copy_bytes = FORGOTTEN, 0
            else:
                each.forgotten = json.dumps([*json.loads(each.forgotten or "[]"), part])
        spans = intake.spans([*self.chosen, *revived]) if (revived := self._revive()) else spans
        intake.rank()
        if selection.is_whole:
            intake.update.apply(spans=spans, dropping=numbers)
        else:
            spans = {site: span for site, span in spans.items() if selection.site in (None, site)}
            intake.update.apply(spans=spans, edit=lambda rows: rows.remove(is_going))
        # A file's later contents were stored only where they differ from its earlier ones.
        firsts = {each.path: each.delivery for each in reversed(self.chosen)}
        later = [
            d for d in intake.deliveries if d.delivery > firsts.get(d.path, d.delivery) and selection.meets(d)
        ]
        files = FileIntake(intake, self.listing)
        files.read_again(
            [d for d in later if d.delivery not in numbers and d.status != FORGOTTEN], must_succeed=True
        )
        if selection.dataset in intake.project.series:
            files.read_again(intake.stale())  # after a migration, this finds what format 1 had overwritten
        else:
            for each in intake.deliveries:
                each.fingerprint = None  # its section's checks are not known now
        intake.update.finish()
        present = self.still_there()
        for name, entry in list(intake.entries.items()):
            if selection.is_whole and (name in present or entry.delivery in numbers):
                entry.status, entry.cause = "forgotten", None
        contents = {self.listing.files[name].checksum for name in present}
        intake.deliveries[:] = [
            d
            for d in intake.deliveries
            if d.status != FORGOTTEN or d.checksum in contents or d.delivery not in numbers
        ]

    def _chosen(self) -> list[StoredDelivery]:
        intake, selection = self.intake, self.selection
        chosen = [each for each in intake.deliveries if each.status != FORGOTTEN]
        if selection.site and selection.site not in (sites := self.book.known | self.book.in_use):
            raise UsageError(f"There is no site {selection.site!r}; {suggest(selection.site, sites)}.")
        if selection.file:
            name = self._file_named(selection.file, {*intake.entries, *(each.path for each in chosen)})
            number = intake.entries[name].delivery if name in intake.entries else None
            chosen = [each for each in chosen if each.path == name or each.delivery == number]
        if selection.is_earlier_only:
            latest = {each.path: each for each in chosen}
            chosen = [each for each in chosen if each is not latest[each.path]]
        return [
            each for each in chosen if each.run_id >= (selection.since_run or 0) and selection.meets(each)
        ]

    def _file_named(self, typed: str, names: set[str]) -> str:
        """As the project names it, by its path from the working folder, or by its name alone."""
        folder, path = self.intake.project.folder, Path(typed).expanduser()
        places = {(folder / path).resolve(), path.resolve()}
        found = [name for name in names if (folder / name).resolve() in places]
        found = found or [name for name in names if Path(name).match(str(path))]
        if len(found) > 1:
            raise UsageError(f"{typed} could be {' or '.join(sorted(found)[:5])}. Give its whole path.")
        if not found:
            raise UsageError(f"{self.selection.dataset} has no file {typed!r}; {suggest(typed, names)}.")
        return found[0]

    def _revive(self) -> list[StoredDelivery]:
        """When all of a model's run is forgotten, the run that it replaced comes back."""
        deliveries = self.intake.deliveries
        if any(each.status == IN_FORCE and each.first is not None for each in deliveries):
            return []
        latest = max((each.replaced_in or 0 for each in deliveries if each.status == REPLACED), default=None)
        revived = [each for each in deliveries if each.status == REPLACED and each.replaced_in == latest]
        for each in revived:
            each.status, each.replaced_in = IN_FORCE, None
        return revived
