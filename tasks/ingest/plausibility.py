"""Hold a file's values against each variable's possible range."""

from collections import Counter

import polars as pl

from ...warehouse.errors import InputError
from ...warehouse.project.datasets import Series
from ...warehouse.variables import VARIABLES

_ROUNDING = 1e-5
"""As a share of the range. Packed values have 16 bits, and so miss a limit by about this much."""
_USUAL_UNITS = {"m3/m3": "percent", "K": "degC", "Pa": "hPa", "1": "percent", "%": "1"}


class Plausibility:
    """A variable that is mostly impossible is in another unit, and flagging its values would hide that."""

    def __init__(self, section: Series) -> None:
        self._section = section
        self._excess: Counter[str] = Counter()
        """By variable, how many more values lie outside the range than within it."""
        self._examples: dict[str, float] = {}

    def without_rounding(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Count the rows, and put those that only rounding took past a limit onto that limit."""
        value = pl.col("value")
        summary = rows.group_by("variable").agg(low=value.min(), high=value.max(), n=value.is_not_nan().sum())
        for variable, low, high, n in summary.iter_rows():
            known = VARIABLES[variable]
            self._excess[variable] -= n
            if n and (low < known.lowest or high > known.highest):
                within = value.clip(known.lowest, known.highest)
                is_its, distance = pl.col("variable") == variable, (value - within).abs()
                is_near = distance <= _ROUNDING * (known.highest - known.lowest)
                is_outside = is_its & ~is_near & value.is_not_nan() & pl.col("flag").is_null()
                outside = rows.select(value.filter(is_outside)).to_series()
                self._excess[variable] += 2 * len(outside)
                self._examples |= {variable: outside[0]} if len(outside) else {}
                rows = rows.with_columns(pl.when(is_its & is_near).then(within).otherwise(value))
        return rows

    def check(self) -> None:
        for variable in sorted(+self._excess) if "range" in self._section.checks else ():
            known = VARIABLES[variable]
            advice = (
                f'Give its unit, as in units = {{ {variable} = "{_USUAL_UNITS.get(known.unit, "...")}" }}'
            )
            if variable == "specific_humidity":
                advice = (
                    "If it is relative humidity, call it `relative_humidity`. Else give its unit in `units`"
                )
            raise InputError(
                f"most of {variable} lies outside {known.lowest:g} to {known.highest:g} {known.unit} (such "
                f"as {self._examples[variable]:g}). {advice}, list a code for gaps in `missing`, or leave "
                "the variable out of `variables`"
            )
