"""`format = "table"`: series, parameters and the sites table in landaudit's own layout."""

import json
from functools import cached_property

import polars as pl

from ....warehouse.errors import InputError, listed
from ....warehouse.project.datasets import Series, Sites
from ....warehouse.tables.inputs import SITES
from ....warehouse.variables import LAYERS, VARIABLES
from ..base import Context, Delivery, File, series_rows, with_series
from ..flow import discharge_scale, mm_per_cubic_metre
from ..spill import Spill, ahead
from ..units import convert
from .cells import RowError, check_filled, has_commas, has_decimal_comma, numbers, words
from .headers import plain_name
from .series_columns import check_humidity, unit_of, variable_in
from .site_names import site_by_pattern, site_column, site_in_name
from .table_times import Stamps
from .tabular import Batches, require
from .time_parts import PARTS

PATTERNS = ("*.csv", "*.tsv", "*.txt", "*.dat", "*.parquet", "*.pq", "*.xlsx", "*.xlsm")

_KEYS = ("site", "time", "date", "sensor", "depth_m")
_ALIASES = {
    **{name: name for name in ("time", "date", "record", *PARTS)},
    **dict.fromkeys(("timestamp", "datetime", "date_time"), "time"),
    **dict.fromkeys(("doy", "jday", "julian_day"), "day_of_year"),
    **{"yr": "year", "yyyy": "year", "mo": "month", "mon": "month", "mnth": "month", "hr": "hour"},
}
_PLACE_NAMES = {"lat": "latitude", "lon": "longitude"}
_SUMMARY = r"(?i)^((grand|sub)[ -]?)?(totals?|sum|average|mean)( *\(.*\))?:?$"


def read(file: File, context: Context) -> Delivery:
    if not isinstance(context.section, Series):
        return Delivery(parameters=_read_parameters(file, context))
    return _SeriesTable(file, context).deliver()


class _SeriesTable:
    """Parses a table batch by batch, and then works out intervals and units a few whole sites at a time.

    What only the whole file can tell is looked up when a batch first raises the question.
    """

    def __init__(self, file: File, context: Context) -> None:
        self.file, self.context, self.keys = file, context, context.keys
        self.batches = Batches(
            file,
            [*_KEYS, *VARIABLES],
            self.keys,
            aliases=_ALIASES,
            is_site=lambda name: context.known_site(name) in context.details,
            may_have_units=True,
        )
        self.notes: list[str] = []
        self.variables: dict[str, str] = {}
        """By column."""
        self.stamps = Stamps(self.batches, context)
        self.spill = Spill()
        self.units: dict[str, str | None] = {}

    def deliver(self) -> Delivery:
        n_rows = 0
        for cells in ahead(self.batches):
            if not cells.is_empty():
                try:
                    self.spill.add(self._parsed(cells), len(self.units))
                except RowError as error:
                    raise error.below(n_rows + self.batches.n_unit_rows) from None
                n_rows += len(cells)
        if not n_rows:
            raise InputError("; ".join(["it has a header but no rows", *_comments(self.batches)]))
        self.steps = self.stamps.steps(self.spill.groups(["site", "time"]))
        notes = [*self.stamps.notes, *self.notes, *_comments(self.batches)]
        delivery = Delivery(notes=notes, has_own_offsets=self.stamps.has_own_offsets)
        return with_series(delivery, self.spill, map(self._series, self.spill.groups()))

    def _parsed(self, cells: pl.DataFrame) -> pl.DataFrame:
        sites = self._sites(cells)
        columns = {"site": sites, "time": self.stamps.read(cells, sites)}
        self.variables = self.variables or self._variables_in(cells)
        comma = has_commas(self._numeric(cells)) and self._has_decimal_comma
        columns |= _sensors(cells, comma)
        for name, variable in self.variables.items():
            values = numbers(cells[name], self.keys.missing, decimal_comma=comma)
            columns[variable] = values.cast(pl.Float32) if cells[name].dtype == pl.Float32 else values
        return pl.DataFrame(columns)

    def _sites(self, cells: pl.DataFrame) -> pl.Series:
        keys, has_column = self.keys, "site" in cells.columns
        if keys.site_in_name and (not has_column or self._is_one_site):
            site = site_by_pattern(self.file.name, keys.site_in_name, self.context)
        elif keys.site and (not has_column or self._is_one_site):
            site = keys.site
        elif has_column:
            return site_column(cells, self.context)
        else:
            site = site_in_name(self.file.name, cells.columns, self.context)
        return pl.repeat(site, len(cells), dtype=pl.Categorical, eager=True).alias("site")

    def _variables_in(self, cells: pl.DataFrame) -> dict[str, str]:
        found, batches = {}, self.batches
        names = cells.drop(*_KEYS, *PARTS, "record", strict=False).columns
        for name in names:
            if variable := variable_in(name, self.keys):
                if variable in self.units:
                    raise InputError(f"two columns hold {variable}")
                found[name] = variable
                under = batches.units.get(name)
                self.units[variable] = unit_of(variable, name, batches.headings[name], under, self.keys)
        lacking = [name for name in self.keys.variables or () if name not in self.units]
        if lacking and not found:
            headings = listed([name[:40] for name in names]) or "its sites and times"
            raise InputError(f"it has no column for {listed(lacking)}, only {headings}. Name it in `columns`")
        if not found:
            raise InputError("it has no column of values")
        if lacking := [name for name in lacking if name not in LAYERS or "soil_moisture" not in self.units]:
            self.notes.append(f"it has no column for {listed(lacking)}")
        return found

    def _numeric(self, cells: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([cells[name] for name in (*self.variables, "depth_m") if name in cells.columns])

    @cached_property
    def _is_one_site(self) -> bool:
        seen: set[object] = set()
        return all(len(seen := seen | set(cells["site"].unique())) <= 1 for cells in self.batches)

    @cached_property
    def _has_decimal_comma(self) -> bool:
        return any(has_decimal_comma(self._numeric(cells)) for cells in self.batches)

    def _series(self, rows: pl.DataFrame) -> pl.DataFrame:
        times = self.stamps.intervals(rows, self.steps)
        labels = {name: rows[name] for name in ("sensor", "depth_m") if name in rows.columns}
        parts = []
        for variable in self.units:
            values = self._converted(rows[variable], times)
            check_humidity(variable, values, self.units[variable])
            parts.append(series_rows(times, variable, values, **labels))
        return pl.concat(parts)

    def _converted(self, values: pl.Series, times: pl.DataFrame) -> pl.Series:
        values, seconds = values.cast(pl.Float64), times["interval_seconds"]
        if (unit := self.units[values.name]) is None:
            return values
        if values.name in ("streamflow", "runoff") and (scale := discharge_scale(unit)):
            if not seconds.min():
                raise InputError(f"{values.name} in {unit!r} needs the length of its interval; set `step`")
            sites = times["site"].cast(pl.String)
            depths = {site: mm_per_cubic_metre(self.context, site) for site in sites.unique()}
            return values * scale * seconds * sites.replace_strict(depths)
        return convert(values, unit, values.name, interval_seconds=seconds if seconds.min() else None)


def read_sites(file: File, keys: Sites) -> pl.DataFrame:
    """The `[sites]` table, with the columns of `sites`. A spreadsheet's row of totals is no station."""
    types = {
        column.name: column.type for column in SITES.columns if column.name not in ("attributes", "outline")
    }
    batches = Batches(file, [*types, "area_km2"], keys, aliases=_PLACE_NAMES, is_site=lambda _: True)
    cells = batches.whole()
    require(cells, "site", "latitude", "longitude")
    cells = cells.filter(~_is_commented_out(cells[:, 0]))
    cells = cells.filter(~words(cells["site"]).str.contains(_SUMMARY).fill_null(False))
    numeric = [name for name in cells.columns if types.get(name) == "double" or name == "area_km2"]
    comma = has_decimal_comma(cells[numeric])
    sites = pl.DataFrame(
        [
            numbers(column, keys.missing, decimal_comma=comma) if column.name in numeric else words(column)
            for column in cells.iter_columns()
        ]
    ).unique(maintain_order=True)
    if sites.is_empty():
        raise InputError("it has a header but no rows")
    check_filled(sites["site"])
    if extra := [name for name in sites.columns if name not in types]:
        attributes = [json.dumps(row, ensure_ascii=False) for row in sites[extra].iter_rows(named=True)]
        sites = sites.drop(extra).with_columns(attributes=pl.Series(attributes))
    return SITES.conform(sites)


def _is_commented_out(first: pl.Series) -> pl.Series:
    """`#12` is a site's name. `#Plot`, or `#2057` among sites that are numbers, is a row taken out."""
    cells = first.cast(pl.String).fill_null("")
    is_hashed = cells.str.starts_with(" #")  # as `Batches` marks them; a quoted one has no space
    others = cells.filter(~is_hashed).str.strip_chars()
    if first.name == "site" and others.is_empty():
        return is_hashed & False
    if first.name == "site" and not others.str.contains(r"^\d+$").any():
        return is_hashed & ~cells.str.contains(r"^ #\d+\w?$")
    return is_hashed


def _comments(batches: Batches) -> list[str]:
    note = (
        f"rows that begin with {listed(list(batches.commented))} were taken as comments. To make one a site, "
        "put its name in quotes in the sites table"
    )
    return [note] if batches.commented else []


def _read_parameters(file: File, context: Context) -> pl.DataFrame:
    cells = Batches(file, ["site"], context.section, is_site=context.details.__contains__).whole()
    require(cells, "site")
    sites, comma = site_column(cells, context), has_decimal_comma(cells.drop("site"))
    if cells.width == 1:
        raise InputError("it has no column of values")
    return pl.concat(
        pl.DataFrame(
            {
                "site": sites.cast(pl.String),
                "parameter": plain_name(column.name),
                "value": numbers(column, context.section.missing, decimal_comma=comma),
            }
        )
        for column in cells.drop("site").iter_columns()
    )


def _sensors(cells: pl.DataFrame, comma: bool) -> dict[str, pl.Series]:
    labels = {"sensor": words(cells["sensor"])} if "sensor" in cells.columns else {}
    if "depth_m" in cells.columns:
        depths = labels["depth_m"] = numbers(cells["depth_m"], decimal_comma=comma)
        if not depths.is_between(0, 20).all():
            raise InputError("`depth_m` must be in metres below the surface, from 0 to 20")
        at = (depths * 100).round(1).cast(pl.String).str.strip_suffix(".0") + "cm"
        named = labels.get("sensor", at)
        labels["sensor"] = at if named is at else (named + " " + at).fill_null(named).fill_null(at)
    return labels | {name: labels[name].cast(pl.Categorical) for name in labels.keys() & {"sensor"}}
