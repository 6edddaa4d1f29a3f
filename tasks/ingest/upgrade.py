"""Migrate a warehouse from format 1, which knew files but no deliveries.

No stored value is written again: the migration only adds the table `data_deliveries`. It shows together with
the rest of its run's work, so a run that is killed leaves the warehouse as it was.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from ...warehouse.deliveries import StoredDelivery
from ...warehouse.project import Project
from ...warehouse.reader import Snapshot
from ...warehouse.results import to_json
from ...warehouse.tables.inputs import DATA_DELIVERIES
from ..sources.base import reader_for
from ..sources.clock import DAY
from .arrivals import FoundFile, checksum, crc32
from .ledger import Entry, Ledger
from .reading import is_on_provider_clock
from .sites import SiteBook

_STORED = """select source, site, list(distinct variable) as variables, min(epoch_us(time)) as first,
    max(epoch_us(time)) as last, count(*) as n, max(interval_seconds) as longest
    from series where dataset = ? and source <> 'derived' group by all"""
_OLD_CHECKSUM = "format 1:"
PERHAPS_REWRITTEN = "perhaps rewritten"
"""The fingerprint of a file that was touched since format 1 read it. Only its values can tell more."""


def migrate(project: Project, snapshot: Snapshot, book: SiteBook, ledger: Ledger) -> None:
    """Give each file that format 1 took values from its deliveries, in the order that it had."""
    if DATA_DELIVERIES.name in snapshot.versions:
        return
    by_dataset: dict[str, dict[str, Entry]] = {}
    for (role, name), entries in ledger.datasets.items():
        if role not in ("sites", "parameters"):
            by_dataset.setdefault(name, {}).update(entries)
    held = snapshot.sql("select distinct dataset from sensors")["dataset"]
    for name in sorted({*by_dataset, *held}):
        if not ((section := project.series.get(name)) and section.is_computed):
            _migrate_dataset(
                project, name, snapshot.sql(_STORED, [name]), by_dataset.get(name, {}), book, ledger
            )


def recognise_migrated(deliveries: list[StoredDelivery], files: Iterable[FoundFile]) -> None:
    """Give a delivery of format 1 today's kind of checksum when its file turns up, under any name."""
    waiting = {each.checksum: each for each in deliveries if (each.checksum or "").startswith(_OLD_CHECKSUM)}
    sizes = {str(old).split()[2] for old in waiting}
    known = {each.checksum for each in deliveries}
    for file in files:
        if file.checksum and file.checksum not in known and str(file.bytes) in sizes:
            its = f"{_OLD_CHECKSUM} {file.bytes} {crc32(file.path)}"
            for each in (each for each in deliveries if each.checksum == its):
                each.checksum, each.fingerprint = file.checksum, None


def _migrate_dataset(
    project: Project,
    name: str,
    stored: pl.DataFrame,
    entries: dict[str, Entry],
    book: SiteBook,
    ledger: Ledger,
) -> None:
    section = project.series.get(name)
    is_gridded = bool(section and getattr(reader_for(section.format), "IS_GRIDDED", False))
    is_providers = bool(section and is_on_provider_clock(section, is_gridded))
    own_offset = section.utc_offset_hours if section else None
    # Without `clock`, only a table whose times state their offsets could have given steps within a day.
    is_unclocked = bool(section and section.format == "table" and not (section.clock or section.service))
    settings = next((entry.settings for entry in entries.values() if entry.settings), None)
    by_source = {key[0]: rows for key, rows in stored.partition_by("source", as_dict=True).items()}
    accepted = (path for path, entry in entries.items() if entry.status != "refused")
    order = {path: entries[path].delivery if path in entries else 0 for path in {*by_source, *accepted}}
    deliveries = ledger.deliveries(name)
    for path in sorted(order, key=lambda path: (order[path], path)):
        entry, rows = entries.get(path), by_source.get(path, stored.clear())
        arrived, run_id = (entry.read_at, entry.run_id or 0) if entry else (datetime.now(UTC), 0)
        empty = StoredDelivery(name, path, run_id, arrived, keys=to_json(settings), is_migrated=True)
        sites = sorted(rows["site"])
        is_grid = is_gridded and len(sites) > 1 and entry is not None and entry.sites is None
        offsets = (book.row(site, on_provider_clock=is_providers).get("utc_offset_hours") for site in sites)
        whole = replace(
            empty,
            sites=None if is_grid else sites,
            utc_offsets=None
            if is_grid
            else [(h or 0.0) if own_offset is None else own_offset for h in offsets],
            variables=sorted(set(rows["variables"].explode().drop_nulls())),
            first=rows.select(pl.min("first")).item(),
            last=rows.select(pl.max("last")).item(),
            has_own_offsets=is_unclocked and bool((rows["longest"] < DAY).all()),
            n_stated=int(rows["n"].sum()),
        )
        content, is_sure = _last_content(project, entry)
        if entry and is_sure and _lies_within(rows, entry):
            its = [replace(whole, checksum=content)]
        else:
            # Values that the file no longer has belong to an earlier content, which is never read again.
            latest = replace(empty, checksum=content, sites=whole.sites)
            its = [
                whole,
                *[replace(latest, fingerprint=None if is_sure else PERHAPS_REWRITTEN)] * bool(content),
            ]
        for each in its:
            each.delivery = len(deliveries) + 1
            each.sites = None if is_grid else each.sites or (entry and entry.sites) or []
            each.utc_offsets = each.utc_offsets if each.sites == sites else None
            deliveries.append(each)
    for entry in entries.values():
        entry.checksum, entry.delivery, entry.spans, entry.fingerprint = None, 0, None, None


def _last_content(project: Project, entry: Entry | None) -> tuple[str | None, bool]:
    """The checksum of what the file last held, and whether that is certain."""
    if entry is None or entry.status == "refused" or entry.bytes is None:
        return None, False
    if entry.checksum:
        return f"{_OLD_CHECKSUM} {entry.bytes} {entry.checksum}", True
    # Grids and very large files had no checksum. One of the same name and size may be the same.
    path = project.folder / entry.path
    if path.is_file() and path.stat().st_size == entry.bytes:
        return checksum(path, is_worth_it=True), path.stat().st_mtime_ns == entry.modified_ns
    return None, False


def _lies_within(rows: pl.DataFrame, entry: Entry) -> bool:
    """Whether the stored values of a file all lie within the spans that it last had."""
    spans, half = entry.spans or [], len(entry.spans or []) // 2
    if not spans:
        return rows.is_empty()
    sites = entry.sites or sorted(rows["site"])
    ends = {site: (spans[i % half], spans[half + i % half]) for i, site in enumerate(sites)}
    stored = rows.select("site", "first", "last").iter_rows()
    return all(
        site in ends and ends[site][0] <= first and last <= ends[site][1] for site, first, last in stored
    )
