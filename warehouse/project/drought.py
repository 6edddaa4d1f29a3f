"""The `[drought]` and `[map]` sections."""

from datetime import date

from pydantic import Field, field_validator

from .section import Section

DROUGHT_TARGETS = (
    "soil_moisture_10cm",
    "soil_moisture_100cm",
    "streamflow",
    "runoff",
    "snow_water_equivalent",
)


class Drought(Section):
    climatology: tuple[date, date] | None = None
    """The first and last date of the values that a day is ranked against. Default: each series' own
    record."""
    window_days: int | None = Field(None, ge=1, le=365)
    """The days of each year that a day is ranked against: an odd number, centred on the day. Default: enough
    for about 140 values, from 5 to 31."""
    min_years: int = Field(3, ge=2, le=100)
    """The fewest years that give a category."""
    targets: tuple[str, ...] = Field(DROUGHT_TARGETS, min_length=1)
    """The variables to rank. Low values must mean dry, and the data must be daily or finer."""
    margin: float = Field(0.02, ge=0, le=1)
    """A smaller change in the skill score is neither better nor worse."""

    @field_validator("climatology")
    @classmethod
    def _runs_forward(cls, period: tuple[date, date] | None) -> tuple[date, date] | None:
        if period and period[0] >= period[1]:
            raise ValueError("the first date must come before the second")
        return period

    @field_validator("window_days")
    @classmethod
    def _is_centred(cls, days: int | None) -> int | None:
        if days is not None and days % 2 == 0:
            raise ValueError(
                f"give an odd number, since the window is centred on its day: {days + 1} takes {days // 2} "
                "days on each side"
            )
        return days


class Map(Section):
    versions: tuple[str, ...] | None = Field(None, min_length=1)
    """The versions to map against the baseline. Default: every version whose files are grids."""
    baseline: str | None = None
    """The old version. Default: that of `[benchmark]`."""
    targets: tuple[str, ...] | None = Field(None, min_length=1)
    """The variables to map. Default: all that both versions have, except weather."""
    near_km: float = Field(50, gt=0, le=20_000)
    """How far from a cell a station still counts as near."""
    folder: str = "maps"
    """Where the files `NEW-against-OLD.nc` are written."""
