"""The `[variables.NAME]` sections: a project's own variables, and its changes to the built-in ones."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from ..errors import suggest
from ..variables import BUILT_IN, Variable
from .section import Section

_NAME = re.compile(r"[a-z][a-z0-9_]{0,47}")
_COLUMNS_OF_TABLES = (
    *("site", "time", "date", "year", "month", "day", "hour", "minute", "run", "variable", "value"),
    *("unit", "flag", "sensor", "depth_m", "interval_seconds", "latitude", "longitude"),
)
_UNBOUNDED = 1e15  # below the fill values of NetCDF files

Number = Annotated[float, Field(ge=-_UNBOUNDED, le=_UNBOUNDED)]


class VariableKeys(Section):
    unit: str | None = Field(None, min_length=1, max_length=60)
    """The unit in which it is stored. A variable of your own needs one."""
    description: str | None = Field(None, min_length=1, max_length=80)
    """Its title in figures. Default: its name."""
    lowest: Number | None = None
    """Lower values are flagged. Default: no limit."""
    highest: Number | None = None
    """Higher values are flagged. Default: no limit."""
    over_time: Literal["mean", "sum"] | None = None
    """`sum` is for an amount that adds up, as rain does. Default: `"mean"`."""
    bin_width: Number | None = Field(None, ge=1e-30)
    """The resolution at which information is counted. For a sum, give it for one day. Default: chosen from
    the observations."""
    bins_widen_from: Number | None = Field(None, ge=1e-30)
    """The value above which the bins widen. It needs `bin_width`."""

    def as_variable(self, name: str) -> Variable:
        """Raises `ValueError` if the keys do not suit a variable of this name."""
        if not _NAME.fullmatch(name) or name in _COLUMNS_OF_TABLES:
            raise ValueError(
                "a variable's name has small letters, digits and _, starts with a letter, and is not that of "
                "another column, such as site or time"
            )
        given: dict[str, Any] = self.model_dump(exclude_none=True, exclude={"over_time"})
        if self.over_time:
            given["is_sum"] = self.over_time == "sum"
        if not (known := BUILT_IN.get(name)) and not self.unit:
            raise ValueError(f"a variable of your own needs `unit`. Else {suggest(name, BUILT_IN)}")
        described = name.replace("_", " ").capitalize()
        variable = replace(known or Variable(name, described, "", -_UNBOUNDED, _UNBOUNDED), **given)
        if known and (variable.unit, variable.is_sum) != (known.unit, known.is_sum):
            raise ValueError(
                f"{name} is always stored in {known.unit}, as a {'sum' if known.is_sum else 'mean'}. "
                "If a file has another unit, say so with `units` in that dataset's section"
            )
        if variable.lowest >= variable.highest:
            raise ValueError(f"`lowest` ({variable.lowest:g}) must be below `highest` ({variable.highest:g})")
        if self.bins_widen_from and not variable.bin_width:
            raise ValueError("`bins_widen_from` needs `bin_width`")
        return variable
