"""The contract between ingest and the code that knows a provider.

**A format** is the module that `_READERS` names, imported when first used. It has

- `read(file: File, context: Context) -> Delivery`, called for each file, and for each member of a zip. It
  raises `InputError(cause)` to refuse the file whole; ingest puts the file's name before the cause.
- `PATTERNS`: which names in a folder or zip are its own (lower case, without `.gz`), such as `("*.nc",)`.
- optionally `SITE_PATTERNS`: names that describe sites. They are read first, and the other files see their
  sites in `context`.
- optionally `IS_GRIDDED = True`: files are read again when the project's sites or their places change.

Readers of one dataset are never called from two threads at once.

**A service** is the module `tasks/sources/services/<service>.py` (`-` becomes `_`). It has

- `fetch(context: Context, held: pl.DataFrame) -> Iterator[Delivery]`. `held` has a row for each stored series
  of the dataset: `site, variable, sensor, first, last`. What was yielded before an exception is stored. A
  piece replaces what the service gave earlier for the same site, variable and sensor, from the piece's first
  time to its last. Yield a piece's `sites` no later than its series.

Helpers: `files.File` (plain, gzipped or zipped bytes), `units.convert`, `clock` (offsets and intervals),
`layers` (depth weights), `tabular.read_table`, and `series_rows` below.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import polars as pl

from ...warehouse.errors import InputError, suggest
from ...warehouse.project.datasets import Dataset, Series
from ...warehouse.tables.inputs import SITES
from ...warehouse.time_series import as_delivered
from .files import File
from .spill import Spill

__all__ = ["Context", "Delivery", "File", "gathered", "joined", "reader_for", "series_rows", "service_for"]

_READERS = {
    "table": "tables.table",
    "netcdf": "netcdf.cf",
    **{name: f"netcdf.{name}" for name in ("alma", "arm", "nldas")},
    **{
        name: f"stations.{name}" for name in ("ameriflux", "fluxnet", "ismn", "scan", "uscrn", "usdm", "usgs")
    },
}


@dataclass(frozen=True)
class Context:
    """What a reader or service is told."""

    section: Dataset
    """A `Series`, or `Parameters` when a parameter set is wanted."""
    sites: pl.DataFrame = field(default_factory=SITES.conform)
    """The known stations, with the columns of the `sites` table."""
    role: str = "observations"
    """The kind of section: `observations`, `forcing`, `models`, `satellite` or `parameters`."""
    folder: Path = Path()
    """The project's folder."""
    steps: Mapping[str, int] = field(default_factory=dict)
    """By site, the interval in seconds of what the dataset already holds."""
    files: Sequence[Path] = ()
    """All of the dataset's files that are on disk, in order of name. It is one object throughout a run."""
    stored_days: Callable[[str, Collection[str], str | None], set[date]] | None = None
    """For a service: UTC days on which a site has several values of the variables, by one sensor or any."""

    @property
    def keys(self) -> Series:
        """The section of a series dataset."""
        if not isinstance(self.section, Series):
            raise InputError(f"the format {self.section.format!r} holds series, not parameters")
        return self.section

    @cached_property
    def details(self) -> dict[str, dict[str, Any]]:
        """Each known station's row, by its identifier."""
        return {row["site"]: row for row in self.sites.iter_rows(named=True)}

    def site_named(self, *names: str) -> str:
        """The section's `site`, else the first of a station's `names` that is known, else the first."""
        spelt = [self.known_site(name) for name in names]
        return self.keys.site or next((name for name in spelt if name in self.details), names[0])

    def known_site(self, name: str) -> str:
        """`name` as the project spells it, if letter case or leading zeros are all that differ."""
        alike = [] if name in self.details else self._by_plain_spelling.get(_plain_spelling(name), [])
        return alike[0] if len(alike) == 1 else name

    @cached_property
    def _by_plain_spelling(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for site in self.details:
            found.setdefault(_plain_spelling(site), []).append(site)
        return found

    def utc_offset(self, site: str) -> float:
        """Hours from UTC to a station's standard time. A file that needs it is refused without it."""
        hours = self.details.get(site, {}).get("utc_offset_hours")
        if hours is None:
            hint = "" if site in self.details or not self.details else f" ({suggest(site, self.details)})"
            raise InputError(
                f"its times are local, and the UTC offset of site {site!r} is unknown{hint}. Give "
                "`utc_offset_hours` in the [sites] table, or put the provider's site metadata beside the file"
            )
        return hours


def _plain_spelling(site: str) -> str:
    """A spreadsheet takes 01013500 for a number, and saves 1013500 or 1013500.0."""
    return site.removesuffix(".0").lstrip("0") if site[:1].isdigit() else site.casefold()


class Pieces(NamedTuple):
    """Series that would not fit in memory."""

    sites: list[str]
    frames: Iterator[pl.DataFrame]
    """A few whole sites in each. They can be gone through once, which may still raise `InputError`."""


@dataclass(frozen=True)
class Delivery:
    """What a file, or one reply of a service, holds. Any part may be absent."""

    series: pl.DataFrame | None = None
    """`site, variable, time, interval_seconds, value`, and optionally `sensor, depth_m, flag`, as in the
    `series` table: registry units, UTC, `time` at the interval's end. A null or NaN value is not stored, but
    counts towards the span covered. `flag` is "provider: <code>" or "gap-filled". A sensor's values have a
    `sensor` name, unique at the site for the variable; ingest derives the site's one value from them, and
    from `soil_moisture` with `depth_m` the two layers. Ingest checks sites, duplicates and ranges."""
    sites: pl.DataFrame | None = None
    """`site` and any other columns of the `sites` table. What `[sites]` says wins over these."""
    parameters: pl.DataFrame | None = None
    """`site, parameter, value`."""
    notes: Sequence[str] = ()
    """What the user should know, such as a variable left out and why. Shown, and kept in `files`."""
    problems: Sequence[str] = ()
    """From a service: failures that make the run fail, though fetching goes on."""
    pieces: Pieces | None = None
    """In place of `series`, from a large file."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """By station, why there is nothing for it, such as "in a water cell". Shown if no other file has it."""
    distances_km: Mapping[str, float] = field(default_factory=dict)
    """By station, how far away the unnamed point lies that stands for it. Of two files, the nearer wins."""
    awaits_earlier: bool = False
    """It needs a record of an earlier file that was not found. It is read again when other files arrive."""
    has_own_offsets: bool = False
    """Every time carries its offset from UTC, so that neither `clock` nor a station's offset bears on it."""

    def frames(self) -> Iterator[pl.DataFrame]:
        """The series, whichever way they come."""
        return self.pieces.frames if self.pieces else iter([] if self.series is None else [self.series])


def series_rows(
    times: pl.DataFrame, variable: str, values: pl.Series, **labels: str | float | pl.Series | None
) -> pl.DataFrame:
    """One variable's rows for a `Delivery`, cheaply. Such frames can be joined by `pl.concat`.

    `times` has `site, time, interval_seconds`. `labels` are `sensor`, `depth_m` and `flag`, or replace those.
    """
    columns: Mapping[str, Any] = {"variable": variable, "value": values, **labels}
    return as_delivered(times, **columns)


def joined(deliveries: Iterable[Delivery]) -> Delivery:
    """Several deliveries as one."""
    parts = list(deliveries)

    def frames(name: str) -> pl.DataFrame | None:
        given = [frame for part in parts if (frame := getattr(part, name)) is not None]
        return pl.concat(given, how="diagonal_relaxed") if given else None

    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    problems = [problem for part in parts for problem in part.problems]
    return Delivery(
        frames("series"),
        frames("sites"),
        frames("parameters"),
        notes,
        problems,
        awaits_earlier=any(part.awaits_earlier for part in parts),
        has_own_offsets=any(part.has_own_offsets for part in parts),
        left_out={site: why for part in parts for site, why in part.left_out.items()},
        distances_km={site: km for part in parts for site, km in part.distances_km.items()},
    )


def gathered(deliveries: Iterable[Delivery]) -> Delivery:
    """As `joined`, in bounded memory: if the series are large, they come as pieces."""
    spill, rest = Spill(is_long=True), []
    for delivery in deliveries:
        for rows in delivery.frames():
            spill.add(as_delivered(rows))
        rest.append(replace(delivery, series=None, pieces=None))
    return with_series(joined(rest), spill, spill.groups())


def with_series(delivery: Delivery, spill: Spill, frames: Iterator[pl.DataFrame]) -> Delivery:
    """`frames` are the series of the groups of `spill`."""
    if spill.is_large:
        return replace(delivery, pieces=Pieces(spill.sites, frames))
    return replace(delivery, series=next(frames, None))


def reader_for(format_name: str) -> ModuleType:
    return import_module(f".{_READERS[format_name]}", __package__)


def service_for(name: str) -> ModuleType:
    return import_module(f".services.{name.replace('-', '_')}", __package__)
