"""`format = "table"`: series, parameters and the sites table in landaudit's own layout."""

import json
from functools import cached_property

import polars as pl

from ....warehouse.errors import InputError, suggest
from ....warehouse.project.datasets import Series, Sites
from ....warehouse.tables.inputs import SITES
from ....warehouse.variables import VARIABLES
from ..base import Context, Delivery, File, series_rows, with_series
from ..spill import Spill, ahead
from ..units import convert
from .cells import RowError, check_filled, has_commas, has_decimal_comma, numbers, runs_of, words
from .headers import plain_name
from .table_times import Stamps
from .tabular import Batches, read_cells, require, split_unit

PATTERNS = ("*.csv", "*.tsv", "*.txt", "*.parquet", "*.pq", "*.xlsx")

_KEYS = ("site", "time", "date", "sensor", "depth_m")
_PLACE_NAMES = {"lat": "latitude", "lon": "longitude"}
_SUMMARY = r"(?i)^((grand|sub)[ -]?)?(totals?|sum|average|mean)( *\(.*\))?:?$"
_USUAL_UNITS = {"m3/m3": "percent", "K": "degC", "Pa": "hPa", "kg/kg": "g/kg", "1": "percent"}


def read(file: File, context: Context) -> Delivery:
    if not isinstance(context.section, Series):
        return Delivery(parameters=_read_parameters(file, context))
    return _SeriesTable(file, context).deliver()


class _SeriesTable:
    """Parses a table batch by batch, and then works out intervals and units a few whole sites at a time.

    What only the whole file can tell is looked up when a batch first raises the question.
    """

    def __init__(self, file: File, context: Context) -> None:
        self.context, self.keys = context, context.keys
        self.batches = Batches(file, [*_KEYS, *VARIABLES], self.keys)
        self.stamps = Stamps(self.batches, context)
        self.spill = Spill()
        self.units: dict[str, str | None] = {}
        self.plausible: set[str] = set()

    def deliver(self) -> Delivery:
        n_rows = 0
        for cells in ahead(self.batches):
            if not cells.is_empty():
                try:
                    self.spill.add(self._parsed(cells), len(self.units))
                except RowError as error:
                    raise error.below(n_rows) from None
                n_rows += len(cells)
        if not n_rows:
            raise InputError("it has a header but no rows")
        self.steps = self.stamps.steps(self.spill.groups(["site", "time"]))
        return with_series(Delivery(), self.spill, map(self._series, self.spill.groups()))

    def _parsed(self, cells: pl.DataFrame) -> pl.DataFrame:
        if self.keys.site and ("site" not in cells.columns or self._is_one_site):
            sites = pl.repeat(self.keys.site, len(cells), dtype=pl.Categorical, eager=True).alias("site")
        else:
            sites = _site_column(cells, self.context)
        columns = {"site": sites, "time": self.stamps.read(cells, sites)}
        comma = has_commas(_numeric(cells)) and self._has_decimal_comma
        columns |= _sensors(cells, comma)
        for column in cells.drop(_KEYS, strict=False).iter_columns():
            variable, unit = _variable(column.name, self.keys)
            if variable in columns:
                raise InputError(f"two columns hold {variable}")
            values = numbers(column, self.keys.missing, decimal_comma=comma)
            columns[variable] = values.cast(pl.Float32) if column.dtype == pl.Float32 else values
            self.units[variable] = unit
        if not self.units:
            raise InputError("it has no column of values")
        return pl.DataFrame(columns)

    @cached_property
    def _is_one_site(self) -> bool:
        seen: set[object] = set()
        return all(len(seen := seen | set(cells["site"].unique())) <= 1 for cells in self.batches)

    @cached_property
    def _has_decimal_comma(self) -> bool:
        return any(has_decimal_comma(_numeric(cells)) for cells in self.batches)

    def _series(self, rows: pl.DataFrame) -> pl.DataFrame:
        times = self.stamps.intervals(rows, self.steps)
        labels = {name: rows[name] for name in ("sensor", "depth_m") if name in rows.columns}
        parts = []
        for variable in self.units:
            values = self._converted(rows[variable], times)
            # Where most of the file is impossible, so is most of some group.
            if variable not in self.plausible and 2 * len(_outside(values)) > values.count():
                self._check_plausible(_outside(values))
            parts.append(series_rows(times, variable, values, **labels))
        return pl.concat(parts)

    def _converted(self, values: pl.Series, times: pl.DataFrame) -> pl.Series:
        values, seconds = values.cast(pl.Float64), times["interval_seconds"]
        if (unit := self.units[values.name]) is None:
            return values
        return convert(values, unit, values.name, interval_seconds=seconds if seconds.min() else None)

    def _check_plausible(self, examples: pl.Series) -> None:
        """A column that is mostly impossible is in another unit, and flagging its values would hide that."""
        variable, excess = examples.name, 0
        for rows in self.spill.groups(["site", "time", variable]):
            values = self._converted(rows[variable], self.stamps.intervals(rows, self.steps))
            excess += 2 * len(_outside(values)) - values.count()
        if excess > 0:
            known = VARIABLES[variable]
            raise InputError(
                f"most of {variable} lies outside {known.lowest:g} to {known.highest:g} {known.unit} (such "
                f"as {examples[0]:g}, read as {self.units[variable] or known.unit}). Give its unit, as in "
                f'units = {{ {variable} = "{_USUAL_UNITS.get(known.unit, "...")}" }}, or list the code in '
                "`missing`"
            )
        self.plausible.add(variable)


def read_sites(file: File, keys: Sites) -> pl.DataFrame:
    """The `[sites]` table, with the columns of `sites`. A spreadsheet's row of totals is no station."""
    types = {column.name: column.type for column in SITES.columns if column.name != "attributes"}
    cells = read_cells(file, types, keys)
    short = {name: _PLACE_NAMES.get(plain_name(name), name) for name in cells.columns}
    cells = cells.rename({name: full for name, full in short.items() if full not in cells.columns})
    require(cells, "site", "latitude", "longitude")
    cells = cells.filter(~words(cells["site"]).str.contains(_SUMMARY).fill_null(False))
    numeric = [name for name in cells.columns if types.get(name) == "double"]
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


def _read_parameters(file: File, context: Context) -> pl.DataFrame:
    cells = read_cells(file, ["site"], context.section)
    require(cells, "site")
    sites, comma = _site_column(cells, context), has_decimal_comma(cells.drop("site"))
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


def _site_column(cells: pl.DataFrame, context: Context) -> pl.Series:
    """Identifiers as the sites table spells them, whatever their letter case here."""
    require(cells, "site")
    typed = cells["site"] if cells["site"].dtype == pl.Categorical else words(cells["site"])
    check_filled(typed)
    sites = typed.cast(pl.Categorical)
    distinct, which, lengths = runs_of(sites)
    folded = {site.casefold(): site for site in context.details}
    folded = folded if len(folded) == len(context.details) else {}
    names = [site and folded.get(site.casefold(), site) for site in words(distinct)]
    if names != distinct.to_list():
        sites = pl.Series("site", names, pl.Categorical).gather(which.repeat(lengths))
        check_filled(sites)
    return sites


def _numeric(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.drop("site", "time", "date", "sensor", strict=False)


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


def _variable(heading: str, keys: Series) -> tuple[str, str | None]:
    """The registry's name for a column, and its unit if one is given."""
    name, unit = split_unit(heading)
    variable = plain_name(name)
    if variable not in VARIABLES:
        raise InputError(
            f"unknown column {heading[:60]!r}; {suggest(name[:60], VARIABLES)}. Rename it in `columns`, or "
            "list it in `ignore`"
        )
    return variable, keys.units.get(variable, unit)


def _outside(values: pl.Series) -> pl.Series:
    known = VARIABLES[values.name]
    return values.filter(~values.is_between(known.lowest, known.highest))
