"""`format = "table"`: series, parameters and the sites table in landaudit's own layout."""

import json

import polars as pl

from ...warehouse.errors import InputError, suggest
from ...warehouse.project.datasets import Series, Sites
from ...warehouse.tables.inputs import SITES
from ...warehouse.variables import VARIABLES
from .base import Context, Delivery, File, series_rows
from .cells import check_filled
from .clock import DAY, to_utc, usual_interval
from .tabular import has_decimal_comma, numbers, plain_name, read_cells, require, split_unit, words
from .times import read_times
from .units import convert

PATTERNS = ("*.csv", "*.tsv", "*.txt", "*.parquet", "*.pq", "*.xlsx")

_KEYS = ("site", "time", "date", "sensor", "depth_m")
_ENOUGH_TIMES = 24


def read(file: File, context: Context) -> Delivery:
    if not isinstance(context.section, Series):
        return Delivery(parameters=_read_parameters(file, context))
    keys = context.section
    cells = read_cells(file, [*_KEYS, *VARIABLES], keys)
    if cells.is_empty():
        raise InputError("it has a header but no rows")
    times = _intervals(cells, _site_column(cells, context), context)
    comma = has_decimal_comma(cells.drop("site", "time", "date", "sensor", strict=False))
    labels = {}
    if "sensor" in cells.columns or "depth_m" in cells.columns:
        labels = _sensors(cells, comma)
    parts: dict[str, pl.DataFrame] = {}
    for column in cells.drop(_KEYS, strict=False).iter_columns():
        variable, unit = _variable(column.name, keys)
        if variable in parts:
            raise InputError(f"two columns hold {variable}")
        values = numbers(column, keys.missing, decimal_comma=comma)
        if unit is not None:
            seconds = times["interval_seconds"]
            values = convert(values, unit, variable, interval_seconds=seconds if seconds.min() else None)
        _check_plausible(values, variable, unit)
        parts[variable] = series_rows(times, variable, values, **labels)
    if not parts:
        raise InputError("it has no column of values")
    return Delivery(pl.concat(parts.values()))


def read_sites(file: File, keys: Sites) -> pl.DataFrame:
    """The `[sites]` table, with the columns of `sites`."""
    types = {column.name: column.type for column in SITES.columns if column.name != "attributes"}
    cells = read_cells(file, types, keys)
    require(cells, "site", "latitude", "longitude")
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
    fixed = getattr(context.section, "site", None)
    if fixed and ("site" not in cells.columns or cells["site"].n_unique() == 1):
        return pl.repeat(fixed, len(cells), dtype=pl.Categorical, eager=True).alias("site")
    require(cells, "site")
    sites = words(cells["site"])
    check_filled(sites)
    if unknown := set(sites.unique()) - set(context.details):
        folded = {site.casefold(): site for site in context.details}
        if len(folded) == len(context.details):
            sites = sites.replace({site: folded.get(site.casefold(), site) for site in unknown})
    return sites.cast(pl.Categorical)


def _sensors(cells: pl.DataFrame, comma: bool) -> dict[str, pl.Series]:
    labels = {"sensor": words(cells["sensor"])} if "sensor" in cells.columns else {}
    if "depth_m" in cells.columns:
        depths = labels["depth_m"] = numbers(cells["depth_m"], decimal_comma=comma)
        if not depths.is_between(0, 20).all():
            raise InputError("`depth_m` must be in metres below the surface, from 0 to 20")
        at = (depths * 100).round(1).cast(pl.String).str.strip_suffix(".0") + "cm"
        named = labels.get("sensor", at)
        labels["sensor"] = at if named is at else (named + " " + at).fill_null(named).fill_null(at)
    return labels


def _intervals(cells: pl.DataFrame, sites: pl.Series, context: Context) -> pl.DataFrame:
    """`site, time, interval_seconds` of each row."""
    keys = context.keys
    if "time" not in cells.columns:
        if "date" not in cells.columns:
            raise InputError("it has no column 'time' or 'date'. Name the right one in `columns`")
        days, _ = read_times(cells["date"], keys.time_format)
        if (is_timed := days != days.dt.truncate("1d")).any():
            raise InputError(f"column 'date' has a time of day, {days.filter(is_timed)[0]}; name it 'time'")
        known = {
            site: row["utc_offset_hours"] for site, row in context.details.items() if keys.clock != "utc"
        }
        hours = sites.cast(pl.String).replace_strict(known, default=0, return_dtype=pl.Float64).fill_null(0)
        step = keys.step_seconds
        if step is not None and step < DAY:
            raise InputError(f"`step` is {keys.step!r}, but the file has dates without times")
        ends = to_utc(days, hours - (step or DAY) / 3600)
        return pl.DataFrame([sites, ends]).with_columns(interval_seconds=step or DAY)
    stamps = cells["time"]
    if "date" in cells.columns and words(stamps).str.contains(r"^\d\d?:\d\d").all():
        stamps = (words(cells["date"]).str.strip_suffix(" 00:00:00") + " " + words(stamps)).alias("time")
    clock, hours = read_times(stamps, keys.time_format)
    if hours.has_nulls():
        if keys.clock is None:
            raise InputError(
                f"the time {str(stamps.filter(hours.is_null())[0])!r} has no zone. Add Z or an offset, "
                'or set clock = "utc" or "local-standard"; for daily values name the column \'date\''
            )
        bare = sites.filter(hours.is_null()).unique()
        known = {site: 0 if keys.clock == "utc" else context.utc_offset(site) for site in bare}
        hours = hours.fill_null(
            sites.cast(pl.String).replace_strict(known, default=0, return_dtype=pl.Float64)
        )
    times = pl.DataFrame([sites, to_utc(clock, hours)])
    if keys.step_seconds is not None or context.role == "satellite" or keys.stamp == "instant":
        times = times.with_columns(interval_seconds=keys.step_seconds or 0)
    else:
        times = times.join(_steps(times, context), on="site", maintain_order="left")
    if share := {"start": 1, "middle": 0.5}.get(keys.stamp or "end"):
        if times["interval_seconds"].min() == 0:
            raise InputError(f"its times have no step, which stamp = {keys.stamp!r} needs; set `step`")
        rest = pl.duration(seconds=(pl.col("interval_seconds") * share).cast(pl.Int64))
        times = times.with_columns(pl.col("time") + rest)
    return times


def _steps(times: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Each site's `interval_seconds`, told from its times."""
    by_site = times.group_by("site").agg(pl.col("time").dt.epoch("s"))
    steps = []
    for site, seconds in zip(by_site["site"], by_site["time"], strict=True):
        held, at = context.steps.get(site), seconds.to_numpy()
        # A short delivery with gaps would pass for a coarser one, so it keeps the step that is held.
        is_as_before = (
            held is not None and len(at) < _ENOUGH_TIMES and not (held and ((at - at[0]) % held).any())
        )
        steps.append(held if is_as_before else usual_interval(at))
    found = by_site.select(
        "site", n=pl.col("time").list.len(), interval_seconds=pl.Series(steps, dtype=pl.Int32)
    )
    # A few times may lie evenly by chance, so sites with few of them follow the file as a whole.
    votes = (
        found.drop_nulls().group_by("interval_seconds").agg(pl.col("n").sum()).sort("n", "interval_seconds")
    )
    usual = votes["interval_seconds"][-1] if len(votes) else 0
    is_own = (pl.col("n") >= _ENOUGH_TIMES) | pl.col("site").cast(pl.String).is_in(list(context.steps))
    return found.select("site", pl.when(is_own).then("interval_seconds").fill_null(usual))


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


def _check_plausible(values: pl.Series, variable: str, unit: str | None) -> None:
    """A column that is mostly impossible is in another unit, and flagging its values would hide that."""
    known = VARIABLES[variable]
    is_outside = ~values.is_between(known.lowest, known.highest)
    if is_outside.sum() > values.count() / 2:
        hints = {"m3/m3": "percent", "K": "degC", "Pa": "hPa", "kg/kg": "g/kg", "1": "percent"}
        example = hints.get(known.unit, "...")
        raise InputError(
            f"most of {variable} lies outside {known.lowest:g} to {known.highest:g} {known.unit} (such as "
            f"{values.filter(is_outside)[0]:g}, read as {unit or known.unit}). Give its unit, as in "
            f'units = {{ {variable} = "{example}" }}, or list the code in `missing`'
        )
