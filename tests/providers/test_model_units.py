"""Units as models spell them, and the forms of humidity."""

import numpy as np
import pytest

from landaudit.lib.physics.evaporation import humidity_of
from landaudit.lib.physics.weather import prepare_weather
from landaudit.tasks.sources.units import convert
from landaudit.warehouse.errors import InputError


@pytest.mark.parametrize(
    ("unit", "variable", "one_is"),
    [
        ("gC/m^2/s", "gpp", 1e6 / 12.011),
        ("kg m-2 s-1", "gpp", 1e9 / 12.011),
        ("g C m-2 d-1", "gpp", 1e6 / 12.011 / 86400),
        ("g m-2s-1 CO2", "nee", 1e6 / 44.009),
        ("g/m2/s C", "gpp", 1e6 / 12.011),
        ("µmolCO2 m-2 s-1", "nee", 1),
        ("umol/(m^2 s)", "nee", 1),
        ("mol m-2 s-1", "gpp", 1e6),
        ("m of water equivalent", "snow_water_equivalent", 1000),
        ("kg m-2", "snow_water_equivalent", 1),
        ("mm H2O/s", "runoff", 3600),
        ("kg/m2s", "runoff", 3600),
        ("kg m-2 per 3-hour", "runoff", 1 / 3),
        ("mm/timestep", "precipitation", 1),
        ("kg/m^2/8day", "latent_heat", 2.501e6 / 8 / 86400),
        ("W m{-2}", "latent_heat", 1),
        ("mm3/mm3", "soil_moisture", 1),
        ("1", "relative_humidity", 100),
        ("percent", "relative_humidity", 1),
        ("hPa", "vapour_pressure_deficit", 100),
    ],
)
def test_a_unit_is_converted(unit, variable, one_is):
    assert convert(1.0, unit, variable, interval_seconds=3600) == pytest.approx(one_is)


def test_an_amount_per_month_is_that_months_own():
    seconds = np.array([31, 28]) * 86400
    assert convert(np.array([50.0, 50]), "mm/month", "runoff", interval_seconds=seconds).tolist() == [50, 50]


def test_per_cent_is_never_specific_humidity():
    with pytest.raises(InputError, match="is relative_humidity"):
        convert(50.0, "%", "specific_humidity")


# At 20 °C air holds 2,338 Pa of vapour (FAO-56, table 2.3). Half of that is 7.30 g/kg at 1,000 hPa.
HALF_SATURATED = {"specific_humidity": 0.007304, "relative_humidity": 50, "vapour_pressure_deficit": 1169}


@pytest.mark.parametrize("form", HALF_SATURATED)
def test_every_form_of_humidity_drives_the_built_in_model_alike(form):
    weather = {"air_temperature": 293.15, "pressure": 1e5, "wind_speed": 3, "precipitation": [0, 0]}
    weather |= {"shortwave_down": 500, "longwave_down": 350}
    assert humidity_of(weather | {form: HALF_SATURATED[form]}) == pytest.approx(0.007304, rel=1e-3)

    def demand(name):
        times = ["2020-06-01T12", "2020-06-01T13"]
        given = weather | {name: HALF_SATURATED[name]}
        return prepare_weather(given, times, step_hours=1, latitude=40).steps["demand"]

    assert demand(form) == pytest.approx(demand("specific_humidity"), rel=1e-3)
