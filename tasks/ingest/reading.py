"""Read one file or zip, and make what it holds ready to store."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import polars as pl

from ...warehouse.errors import InputError
from ...warehouse.project.datasets import Series
from ...warehouse.time_series import as_delivered
from ..sources.base import Context, Delivery, File, Pieces, gathered
from ..sources.files import is_zip, unpacked
from .ledger import Entry
from .sites import Row, SiteBook


class Reading:
    """Readers of one dataset, and the context that they are given as the known sites grow."""

    def __init__(self, context: Context, book: SiteBook, reader: ModuleType) -> None:
        self.book, self.reader = book, reader
        self.is_gridded: bool = getattr(reader, "IS_GRIDDED", False)
        self.site_patterns: tuple[str, ...] = getattr(reader, "SITE_PATTERNS", ())
        self.context = context
        self._checked: set[str | None] = set()
        self.refresh()

    def refresh(self) -> None:
        section = self.context.section
        is_provider = section.format != "table" or section.service is not None
        sites = self.book.of_project if self.is_gridded else self.book.known
        frame = self.book.frame(sites, on_provider_clock=is_provider and not self.is_gridded)
        if (hours := getattr(section, "utc_offset_hours", None)) is not None:
            frame = frame.with_columns(utc_offset_hours=pl.lit(float(hours)))
        self.context = replace(self.context, sites=frame)
        self._checked = set()

    def read(self, path: Path) -> tuple[Delivery, list[str]]:
        """What the file holds, and the sites that it has values of."""
        delivery = self._read(path)
        if delivery.pieces is None:
            return self.accept(delivery, may_be_empty=False)
        sites, frames = delivery.pieces
        self.book.require(sites)
        return replace(delivery, pieces=Pieces(sites, self._configured(frames))), sites

    def restore(self, described: dict[str, Row]) -> None:
        """Go back to what was known of the sites, since a refused file describes none."""
        if described != self.book.described:
            self.book.described = described
            self.refresh()

    def take_sites(self, delivery: Delivery) -> Delivery:
        if delivery.sites is not None:
            before = dict(self.book.described)
            self.book.describe(delivery.sites)
            if before != self.book.described:
                self.refresh()
        return delivery

    def accept(self, delivery: Delivery, *, may_be_empty: bool) -> tuple[Delivery, list[str]]:
        section = self.context.section
        rows = delivery.series if isinstance(section, Series) else delivery.parameters
        if rows is None or not has_values(rows):
            if not may_be_empty and (rows is not None or delivery.sites is None or delivery.sites.is_empty()):
                raise InputError("; ".join(["it holds no values", *delivery.notes[:3]]))
            if rows is None or rows.is_empty():
                return Delivery(notes=delivery.notes, problems=delivery.problems), []
        sites = set(rows["site"].unique())
        self.book.require(sites - self._checked)
        self._checked |= sites
        if isinstance(section, Series):
            series = _as_configured(as_delivered(rows), section, self.context.role)
            return replace(delivery, series=series, parameters=None), sorted(sites)
        return replace(delivery, series=None, parameters=_checked_parameters(rows)), sorted(sites)

    def replacing(
        self, frames: Iterable[pl.DataFrame], entry: Entry, sites: list[str]
    ) -> Iterator[pl.DataFrame]:
        """Stretch a file's series over the spans that `entry` had, and at the end note the new ones there.

        The same content under other settings, such as another clock, then leaves nothing of its old reading.
        A grid on one clock has one span for all its sites.
        """
        is_shared = self.is_gridded and getattr(self.context.section, "clock", None) != "local-standard"
        earlier = None
        if entry.spans and sites:
            its = (entry.sites or sites) * 2
            times = np.repeat(entry.spans, len(its) // len(entry.spans)).astype(np.int64)
            earlier = pl.DataFrame({"site": its, "time": times}, {"site": pl.String, "time": pl.Int64})
        spans: dict[str, tuple[Any, Any]] = {}
        time, coming = pl.col("time").to_physical(), set(sites)
        for rows in frames:
            if is_shared or len(sites) == 1:
                spans[sites[0]] = rows["time"].to_physical().min(), rows["time"].to_physical().max()
            else:
                found = rows.group_by("site").agg(first=time.min(), last=time.max())
                spans |= {site: (first, last) for site, first, last in found.iter_rows()}
            if earlier is None:
                yield rows
                continue
            coming.difference_update(rows["site"].unique())
            is_due = ~earlier["site"].is_in(list(coming))
            due, earlier = earlier.filter(is_due), earlier.filter(~is_due)
            yield pl.concat([rows, as_delivered(due, variable=rows[0, "variable"], interval_seconds=0)])
        entry.sites = None if is_shared else sites
        entry.spans = [float(spans[site][end]) for end in (0, 1) for site in sorted(spans)] or None

    def _read(self, path: Path) -> Delivery:
        with unpacked(path, [*self.reader.PATTERNS, *self.site_patterns]) as files:
            if not is_zip(path):
                return self.take_sites(self.reader.read(files[0], self.context))
            files.sort(key=lambda file: not file.matches(self.site_patterns))
            return gathered(self._members(files))

    def _members(self, files: list[File]) -> Iterator[Delivery]:
        for file in files:
            try:
                delivery = self.take_sites(self.reader.read(file, self.context))
                yield replace(delivery, series=None, pieces=None)
                yield from map(Delivery, delivery.frames())
            except InputError as error:
                raise InputError(f"{file.name}: {error}") from None

    def _configured(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        is_empty = True
        for rows in frames:
            is_empty = is_empty and not has_values(rows)
            yield _as_configured(as_delivered(rows), self.context.keys, self.context.role)
        if is_empty:
            raise InputError("it holds no values")


def has_values(rows: pl.DataFrame) -> bool:
    return any(chunk.cast(pl.Float64).is_not_nan().any() for chunk in rows["value"].get_chunks())


def _as_configured(rows: pl.DataFrame, section: Series, role: str) -> pl.DataFrame:
    """With the section's depths and variables, and without the providers' flags that it waives."""
    flag, sensor = pl.col("flag"), pl.col("sensor")
    if rows["flag"].null_count() < len(rows):
        # Forcing is whatever drove the model, filled in or not.
        if role == "forcing" if section.gap_filled is None else section.gap_filled:
            rows = rows.with_columns(pl.when(flag != "gap-filled").then(flag))
        if "provider" not in section.checks:
            rows = rows.with_columns(pl.when(flag == "gap-filled").then(flag))
    if section.variables:
        has_soil = any(name.startswith("soil_moisture") for name in section.variables)
        wanted = [*section.variables, *["soil_moisture", "soil_temperature"] * has_soil]
        rows = rows.with_columns(pl.when(pl.col("variable").is_in(wanted)).then("value"))
    if section.depths:
        depth = pl.col("depth_m")
        # An entry for one site, "US-ARM SWC_1", comes last and so wins over one for all sites.
        for name, metres in sorted(section.depths.items(), key=lambda item: " " in item[0]):
            site, _, its_sensor = name.partition(" ")
            is_meant = (sensor == name) | ((pl.col("site") == site) & (sensor == its_sensor))
            depth = pl.when(is_meant).then(metres).otherwise(depth)
        rows = rows.with_columns(depth_m=depth)
    return rows


def _checked_parameters(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.select(
        pl.col("site", "parameter").cast(pl.String), pl.col("value").cast(pl.Float64).fill_nan(None)
    )
    rows = rows.unique(maintain_order=True)
    if len(clash := rows.filter(rows["site", "parameter"].is_duplicated())):
        raise InputError(f"conflicting duplicates: site {clash[0, 0]!r} has two values of {clash[0, 1]}")
    if len(infinite := rows.filter(pl.col("value").is_infinite())):
        raise InputError(f"{infinite[0, 1]} is infinite at site {infinite[0, 0]!r}")
    return rows
