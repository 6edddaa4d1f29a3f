"""How quantities, numbers and times are spelt."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from ..analysis.wording import count as count
from ..lib.mixtures.classes import IGBP
from ..warehouse.variables import VARIABLES

MISSING = "–"


class Quantity(NamedTuple):
    label: str
    unit: str | None = None
    """None stands for the target's own unit."""

    def axis(self, target: str) -> str:
        return f"{self.label} ({self.unit or unit(target)})".removesuffix(" ()")

    def heading(self, target: str) -> str:
        return self.label if self.unit == _PURE else self.axis(target)


_PURE = "unitless"
QUANTITIES = {
    "model_nats": Quantity("Model information", "nats"),
    "anomaly_nats": Quantity("Anomaly information", "nats"),
    "adjusted_nats": Quantity("Adjusted information", "nats"),
    "adjusted_anomaly_nats": Quantity("Adjusted anomaly information", "nats"),
    "change_nats": Quantity("Change from the baseline", "nats"),
    "forcing_nats": Quantity("Information in the forcing", "nats"),
    "parameter_nats": Quantity("Information in forcing and parameters", "nats"),
    "climatology_nats": Quantity("Information in station and season", "nats"),
    "entropy_nats": Quantity("Entropy of the observations", "nats"),
    "structure_efficiency": Quantity("Structure efficiency", "fraction"),
    "parameter_efficiency": Quantity("Parameter efficiency", "fraction"),
    "forcing_efficiency": Quantity("Forcing efficiency", "fraction"),
    "rmse": Quantity("RMSE"),
    "adjusted_rmse": Quantity("Adjusted RMSE"),
    "ubrmse": Quantity("Unbiased RMSE"),
    "bias": Quantity("Bias"),
    "absolute_bias": Quantity("Absolute bias"),
    "correlation": Quantity("Correlation", _PURE),
    "anomaly_correlation": Quantity("Anomaly correlation", _PURE),
    "kge": Quantity("Kling-Gupta efficiency", _PURE),
    "nse": Quantity("Nash-Sutcliffe efficiency", _PURE),
    "std_ratio": Quantity("Ratio of standard deviations", _PURE),
    "unusable_output": Quantity("Missing or impossible output", "of the steps"),
    "impossible_output": Quantity("Impossible output", "of the steps"),
    "information": Quantity("Information", "nats"),
    "anomaly_information": Quantity("Anomaly information", "nats"),
    "n_values": Quantity("Observations", "count"),
    "gap_fraction": Quantity("Gaps", "fraction"),
    "flagged_fraction": Quantity("Flagged", "fraction"),
}


def quantity_options(*names: str) -> dict[str, str]:
    return {name: QUANTITIES[name].label for name in names}


def unit(variable: str) -> str:
    return VARIABLES[variable].unit.replace("m3", "m³").replace("m2", "m²") if variable in VARIABLES else ""


def unit_of(quantity: str, target: str) -> str:
    """A quantity's unit as it follows a number."""
    return (QUANTITIES[quantity].unit or unit(target)).replace(_PURE, "")


def change_in(score: str, target: str) -> str:
    """The axis title for a change in `rmse`, or in a column of nats."""
    if score == "rmse":
        return f"Change in RMSE ({unit(target)})"
    return f"Change in {'anomaly ' * ('anomaly' in score)}information (nats)"


def title(variable: str) -> str:
    return VARIABLES[variable].description if variable in VARIABLES else variable


def in_prose(target: str) -> str:
    """A target's name within a sentence."""
    return title(target).lower().replace(", ", " at ")


def land_cover(name: str) -> str:
    """An IGBP code in words. Any other name stays as the user wrote it."""
    return f"{capital(IGBP[name.upper()])} ({name})" if name.upper() in IGBP else name


def typeset(sentence: str) -> str:
    """A stored sentence, which is plain text for terminals, with proper units and minus signs."""
    return re.sub(r" -(?=\d)", " −", sentence).replace(" m3/m3", "\xa0m³/m³").replace(" W/m2", "\xa0W/m²")


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def decimals_for(size: float) -> int:
    """Enough decimals for three significant figures, up to four."""
    return min(max(2 - math.floor(math.log10(abs(size))), 0), 4) if 0 < abs(size) < math.inf else 0


def number(value: float | None, digits: int | None = None, *, signed: bool = False) -> str:
    """With `digits` decimals, or else about three significant figures."""
    if value is None or not math.isfinite(value):
        return MISSING
    if digits is None:
        digits = decimals_for(value)
    return f"{value:{'+' * signed}z,.{digits}f}".replace("-", "−")


def interval(row: Mapping[str, Any], name: str, digits: int | None = None) -> str:
    """The interval of an estimate, or nothing if it has none."""
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    return "" if low is None or high is None else f"{number(low, digits)} to {number(high, digits)}"


def percent(value: float | None, digits: int = 0) -> str:
    return MISSING if value is None else f"{value:z.{digits}%}"


def day(time: date | None) -> str:
    return MISSING if time is None else f"{time.day}\xa0{time:%b\xa0%Y}"


def moment(time: datetime | None) -> str:
    return MISSING if time is None else f"{day(time)},\xa0{time:%H:%M}\xa0UTC"


def duration(seconds: float) -> str:
    for size, noun in (
        (31_557_600, "year"),
        (2_629_800, "month"),
        (86_400, "day"),
        (3600, "hour"),
        (60, "minute"),
    ):
        if seconds >= 2 * size:
            return count(round(seconds / size), noun)
    return count(round(seconds), "second")


def age(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    return f"{duration(seconds)} ago" if seconds >= 0 else "up to date"
