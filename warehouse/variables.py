"""The registry: all that is particular to a variable, declared once. To add a variable, add an entry."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal


@dataclass(frozen=True)
class Variable:
    name: str
    description: str
    unit: str
    lowest: float
    highest: float
    _: KW_ONLY
    is_sum: bool = False
    bin_width: float | None = None
    """Resolution at which information is counted, of a day's value. None: chosen from the observations."""
    bins_widen_from: float | None = None
    """For a skewed variable: above this value, bins widen in proportion to the value."""
    role: Literal["target", "weather", "other"] = "target"
    """Weather drives a model, and is scored only if `targets` names it. An `other` is never scored."""
    kind: Literal["flux", "flow", "snow"] | None = None
    """A flux is zero as a model's run starts. Flow has a duration curve. Snow has a peak and a melt-out,
    and remembers a wrong storm all winter."""
    stand_in: str | None = None
    """What is scored in its place for a version that lacks it."""
    is_conditioned: bool = False
    layer_bottom_m: float | None = None
    paper_record_hours: int = 17_520
    """How much of each station's record the recipe of Nearing et al. (2016) takes."""

    def limits(self, *, is_simulated: bool) -> tuple[float, float]:
        """Beyond these a value is impossible. A model gets three widths more: its errors must count."""
        slack = 3 * (self.highest - self.lowest) * is_simulated
        return self.lowest - slack, self.highest + slack


_moisture = partial(Variable, unit="m3/m3", lowest=0, highest=1, bin_width=0.01)
_flux = partial(Variable, kind="flux")
_heat = partial(_flux, bin_width=5, paper_record_hours=4000)
_carbon = partial(_flux, bin_width=0.25, paper_record_hours=4000)
_flow = partial(Variable, is_sum=True, bin_width=0.01, bins_widen_from=0.1, kind="flow")
_snow = partial(Variable, kind="snow")
_weather = partial(Variable, role="weather")

BUILT_IN = {
    variable.name: variable
    for variable in (
        _moisture("soil_moisture_10cm", "Soil moisture, 0 to 10 cm", layer_bottom_m=0.1, is_conditioned=True),
        _moisture(
            "soil_moisture_100cm", "Soil moisture, 0 to 100 cm", layer_bottom_m=1.0, is_conditioned=True
        ),
        _heat("latent_heat", "Latent heat", "W/m2", -300, 1500, is_conditioned=True),
        _moisture("soil_moisture", "Soil moisture at one sensor", role="other"),
        _heat("sensible_heat", "Sensible heat", "W/m2", -500, 1200),
        _heat("ground_heat", "Ground heat", "W/m2", -500, 700, bin_width=2),
        _heat("net_radiation", "Net radiation", "W/m2", -400, 1300),
        _heat("shortwave_up", "Upward shortwave", "W/m2", -50, 1200, bin_width=2),
        _heat("longwave_up", "Upward longwave", "W/m2", 40, 1000),
        Variable("surface_temperature", "Surface temperature", "K", 180, 365, bin_width=1),
        Variable("soil_temperature", "Soil temperature", "K", 200, 355, bin_width=0.5),
        _flow("streamflow", "Streamflow", "mm", 0, 2000, stand_in="runoff"),
        _flow("runoff", "Runoff, surface and below ground", "mm", -500, 3000),
        _snow(
            "snow_water_equivalent", "Snow water equivalent", "mm", 0, 15_000, bin_width=5, bins_widen_from=50
        ),
        _snow("snow_depth", "Snow depth", "m", 0, 40, bin_width=0.025, bins_widen_from=0.25),
        _carbon("gpp", "Gross primary production", "umol m-2 s-1", -50, 120),
        _carbon("nee", "Net ecosystem exchange, positive to the air", "umol m-2 s-1", -100, 100),
        Variable("vegetation_fraction", "Vegetation fraction", "1", 0, 1, bin_width=0.02),
        Variable("nitrogen", "Nitrogen", "mg/L", 0, 1000, bin_width=0.02, bins_widen_from=0.2),
        Variable(
            "drought_category", "Drought category: -1 for none, 0 to 4 for D0 to D4", "1", -1, 4, role="other"
        ),
        # The regressions take the weather in this order.
        _weather("precipitation", "Precipitation", "mm", 0, 2000, is_sum=True),
        _weather("air_temperature", "Air temperature", "K", 180, 335, bin_width=1),
        _weather("air_temperature_range", "Air temperature range", "K", 0, 60),
        _weather("specific_humidity", "Specific humidity", "kg/kg", 0, 0.06),
        _weather("relative_humidity", "Relative humidity", "%", 0, 110),
        _weather("vapour_pressure_deficit", "Vapour-pressure deficit", "Pa", -500, 20_000),
        _weather("wind_speed", "Wind speed", "m/s", 0, 80),
        _weather("pressure", "Surface pressure", "Pa", 40_000, 110_000),
        _heat("shortwave_down", "Downward shortwave", "W/m2", -50, 1500, role="weather"),
        _heat("longwave_down", "Downward longwave", "W/m2", 40, 750, role="weather"),
        _weather("potential_evaporation", "Potential evaporation", "mm", -10, 1000, is_sum=True),
    )
}

_IN_FORCE: ContextVar[Mapping[str, Variable]] = ContextVar("variables", default=BUILT_IN)


class _InForce(Mapping[str, Variable]):
    def __getitem__(self, name: str) -> Variable:
        return _IN_FORCE.get()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_IN_FORCE.get())

    def __len__(self) -> int:
        return len(_IN_FORCE.get())


VARIABLES: Mapping[str, Variable] = _InForce()
"""The built-in variables, with those of the project that this thread is working on."""


@contextmanager
def in_force(own: Iterable[Variable]) -> Iterator[None]:
    """Within this block, `VARIABLES` has a project's own variables and overrides, and no other project's."""
    token = _IN_FORCE.set(BUILT_IN | {variable.name: variable for variable in own})
    try:
        yield
    finally:
        _IN_FORCE.reset(token)


def own_variables() -> tuple[Variable, ...]:
    """What another process must put `in_force` to see the same registry."""
    return tuple(variable for name, variable in VARIABLES.items() if variable != BUILT_IN.get(name))


def default_targets() -> list[str]:
    """The variables that are scored without being asked for, wherever both sides have them."""
    return [name for name, variable in VARIABLES.items() if variable.role == "target"]


def possible_targets() -> list[str]:
    return [name for name, variable in VARIABLES.items() if variable.role != "other"]


CONDITIONED = {name: its.bin_width for name, its in BUILT_IN.items() if its.is_conditioned and its.bin_width}
"""The targets that get conditional densities, each with its bin's width."""

LAYERS = {name: variable.layer_bottom_m for name, variable in BUILT_IN.items() if variable.layer_bottom_m}
"""Depth of each layer's lower edge, in metres."""

WEATHER = tuple(name for name, variable in BUILT_IN.items() if variable.role == "weather")
"""What counts as forcing. A flux or soil moisture that came in the same file never reaches a regression."""
