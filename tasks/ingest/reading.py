"""Read one file or zip, and make what it holds ready to store."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import polars as pl

from ...warehouse.errors import InputError, LandauditError
from ...warehouse.project.datasets import Dataset, Series
from ...warehouse.time_series import as_delivered
from ..sources.base import Context, Delivery, File, Pieces, gathered
from ..sources.files import is_zip, unpacked
from .plausibility import Plausibility
from .sites import SiteBook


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
        sites = self.book.of_project if self.is_gridded else self.book.known
        section = self.context.section
        frame = self.book.frame(sites, on_provider_clock=is_on_provider_clock(section, self.is_gridded))
        if (hours := getattr(section, "utc_offset_hours", None)) is not None:
            frame = frame.with_columns(utc_offset_hours=pl.lit(float(hours)))
        self.context = replace(self.context, sites=frame)
        self._checked = set()

    def read(self, path: Path, name: str | None = None) -> tuple[Delivery, list[str]]:
        """What the file holds if it is called `name`, and the sites that it has values of.

        Whatever goes wrong is an `InputError`, and then the file describes no site.
        """
        described = dict(self.book.described)
        try:
            delivery = self._read(path, name)
            if delivery.pieces is None:
                return self.accept(delivery, may_be_empty=False)
            sites = sorted(set(map(self.context.known_site, delivery.pieces.sites)))
            self.book.require(sites)
            return replace(delivery, pieces=Pieces(sites, self._prepared(delivery.frames()))), sites
        except Exception as error:
            if described != self.book.described:
                self.book.restore(described)
                self.refresh()
            raise _as_refusal(error) from None

    def take_sites(self, delivery: Delivery) -> Delivery:
        if delivery.sites is not None:
            before = dict(self.book.described)
            self.book.describe(self._respelt(delivery.sites))
            if before != self.book.described:
                self.refresh()
        return delivery

    def accept(self, delivery: Delivery, *, may_be_empty: bool) -> tuple[Delivery, list[str]]:
        section = self.context.section
        rows = delivery.series if isinstance(section, Series) else delivery.parameters
        if rows is None or not has_values(rows):
            if not may_be_empty and (rows is not None or delivery.sites is None or delivery.sites.is_empty()):
                lacking = [f"{site} is {why}" for site, why in delivery.left_out.items()]
                raise InputError("; ".join(["it holds no values", *[*delivery.notes, *lacking][:3]]))
            if rows is None or rows.is_empty():
                return replace(delivery, series=None, parameters=None), []
        sites = {site and self.context.known_site(site) for site in rows["site"].unique()}
        self.book.require(sites - self._checked)
        self._checked |= sites
        if isinstance(section, Series):
            (series,) = self._prepared([rows], is_file=not may_be_empty)
            return replace(delivery, series=series, parameters=None), sorted(sites)
        parameters = _checked_parameters(self._respelt(rows))
        return replace(delivery, series=None, parameters=parameters), sorted(sites)

    def _read(self, path: Path, name: str | None) -> Delivery:
        with unpacked(
            path, [*self.reader.PATTERNS, *self.site_patterns], self.context.section.excludes
        ) as files:
            if not is_zip(path):
                file = replace(files[0], name=File.at(Path(name)).name) if name else files[0]
                return self.take_sites(self.reader.read(file, self.context))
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

    def _respelt(self, rows: pl.DataFrame) -> pl.DataFrame:
        names = {site: self.context.known_site(site) for site in rows["site"].unique() if site}
        if names := {site: known for site, known in names.items() if site != known}:
            return rows.with_columns(pl.col("site").cast(pl.String).replace(names).cast(rows["site"].dtype))
        return rows

    def _prepared(self, frames: Iterable[pl.DataFrame], is_file: bool = True) -> Iterator[pl.DataFrame]:
        section, is_empty = self.context.keys, True
        plausibility = Plausibility(section)
        try:
            for rows in frames:
                configured = as_configured(self._respelt(as_delivered(rows)), section, self.context.role)
                is_empty = is_empty and not has_values(configured)
                yield plausibility.without_rounding(configured)
        except Exception as error:
            raise _as_refusal(error) from None
        # A service's reply is too short to judge: one broken sensor would hold up the feed.
        if is_file:
            if is_empty:
                raise InputError("it holds no values" + " of those in `variables`" * bool(section.variables))
            plausibility.check()


class PassingFault(InputError):
    """A refusal whose cause may lie outside the file, so that the next run tries it again."""


def is_on_provider_clock(section: Dataset, is_gridded: bool) -> bool:
    return (section.format != "table" or section.service is not None) and not is_gridded


def has_values(rows: pl.DataFrame) -> bool:
    return any(chunk.cast(pl.Float64).is_not_nan().any() for chunk in rows["value"].get_chunks())


def wanted_variables(section: Series, given: set[str]) -> set[str]:
    """Those of `given` that the key `variables` lets through. The soil's layers need its probes."""
    if not section.variables:
        return given
    has_soil = any(name.startswith("soil_moisture") for name in section.variables)
    return given & {*section.variables, *["soil_moisture", "soil_temperature"] * has_soil}


def as_configured(rows: pl.DataFrame, section: Series, role: str) -> pl.DataFrame:
    """With the section's depths and variables, and without the providers' flags that it waives."""
    flag, sensor = pl.col("flag"), pl.col("sensor")
    if rows["flag"].null_count() < len(rows):
        # Forcing is whatever drove the model, filled in or not.
        if role == "forcing" if section.gap_filled is None else section.gap_filled:
            rows = rows.with_columns(pl.when(flag != "gap-filled").then(flag))
        if "provider" not in section.checks:
            rows = rows.with_columns(pl.when((flag == "gap-filled") | (flag == "future")).then(flag))
    if section.variables:
        given = set(rows["variable"].unique())
        if (wanted := wanted_variables(section, given)) != given:
            rows = rows.filter(pl.col("variable").is_in(list(wanted)))
    if section.depths:
        depth = pl.col("depth_m")
        # An entry for one site, "US-ARM SWC_1", comes last and so wins over one for all sites.
        for name, metres in sorted(section.depths.items(), key=lambda item: " " in item[0]):
            site, _, its_sensor = name.partition(" ")
            is_meant = (sensor == name) | ((pl.col("site") == site) & (sensor == its_sensor))
            depth = pl.when(is_meant).then(metres).otherwise(depth)
        rows = rows.with_columns(depth_m=depth)
    return rows


def _as_refusal(error: Exception) -> InputError:
    """No file may stop the others."""
    if isinstance(error, LandauditError):
        return error if isinstance(error, InputError) else InputError(str(error))
    is_system = isinstance(error, OSError)
    return PassingFault(
        getattr(error, "strerror", None) or error if is_system else f"it cannot be read: {error!r}"
    )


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
