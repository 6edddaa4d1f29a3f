"""Condition the rows of a user's table."""

from pathlib import Path

import numpy as np
import polars as pl

from ...warehouse.errors import InputError
from ..sources.files import File
from ..sources.tables.cells import has_decimal_comma, numbers, words
from ..sources.tables.headers import plain_name
from ..sources.tables.tabular import read_cells, split_unit
from ..sources.units import convert
from .applying import Conditioner, Layout


def condition_table(path: Path, conditioner: Conditioner, layout: Layout) -> pl.DataFrame:
    """The table as it was, with the region, the summary and the flag of each row."""
    variable = layout.variable or conditioner.target
    cover_name, vegetation_name = (
        layout.land_cover or "land_cover",
        layout.vegetation or "vegetation_fraction",
    )
    cells = read_cells(
        File.at(path), [variable, cover_name, vegetation_name, "site"], is_header_required=False
    )
    if cells.is_empty():
        raise InputError("it has a header but no rows")
    values = _column(cells, variable, "--variable", is_required=True)
    vegetation = _column(cells, vegetation_name, "--vegetation", is_required=bool(layout.vegetation))
    cover = _column(cells, cover_name, "--land-cover", is_required=bool(layout.land_cover))
    comma = has_decimal_comma(pl.DataFrame([values, vegetation]))

    def measured(column: pl.Series, name: str, unit: str | None) -> np.ndarray:
        found, unit = numbers(column, decimal_comma=comma).to_numpy(), unit or split_unit(column.name)[1]
        return convert(found, unit, name) if unit else found

    labels = pl.DataFrame({"site": words(_column(cells, "site")), "cover": words(cover)})
    places = labels.unique().with_row_index()
    place = labels.join(places, on=labels.columns, nulls_equal=True, maintain_order="left")["index"]
    found = conditioner.apply(
        measured(values, conditioner.target, layout.unit),
        places.drop("index").rows(),
        place.to_numpy(),
        measured(vegetation, "vegetation_fraction", None),
    )
    results = pl.DataFrame(
        {
            "region": pl.Series([*conditioner.names, None]).gather(found.region),
            **dict(zip(conditioner.outputs, found.summary, strict=True)),
            "is_outside_range": pl.Series(found.is_outside_range).set(pl.Series(found.region < 0), None),
        }
    ).fill_nan(None)
    for name in set(results.columns) & set(cells.columns):
        spare = name
        while spare in cells.columns:
            spare = f"input_{spare}"
        cells = cells.rename({name: spare})
    return cells.hstack(results)


def _column(cells: pl.DataFrame, name: str, option: str = "", *, is_required: bool = False) -> pl.Series:
    """The column called `name`, with or without a unit in its heading; an empty one if it may be absent."""
    for column in cells.iter_columns():
        if plain_name(name) in (plain_name(column.name), plain_name(split_unit(column.name)[0])):
            return column
    if is_required:
        found = ", ".join(heading[:40] for heading in cells.columns[:12])
        raise InputError(f"it has no column {name!r}, only {found}. Name the right one with {option}")
    return pl.repeat(None, len(cells), dtype=pl.String, eager=True).alias(name)
