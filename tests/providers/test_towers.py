"""`format = "alma"` and `format = "arm"`."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from providers.grids import arm_file, at, deliver, netcdf, stamps

from landaudit.warehouse.errors import InputError

TOWERS = {"Kruger": (-25.02, 31.5), "US-ARM": (36.6, -97.5)}


def alma(since, attributes):
    column = ("time", "y", "x")
    variables = {
        "time": (("time",), [0.0, 1800], {"units": f"seconds since {since}"}),
        "latitude": (("y", "x"), [[36.6]]),
        "longitude": (("y", "x"), [[262.5]]),
        "Qle": (column, [[[300.0]], [[-5]]], {"units": "W/m2"}),
        "Qle_qc": (column, [[[0]], [[1]]]),
        "Precip": (column, [[[0.001]], [[0]]], {"units": "kg/m2/s"}),
    }
    return netcdf(variables, attributes)


def test_plumber2_stamps_the_start_in_local_time_and_marks_measurements_with_0():
    content = alma("2010-07-01 12:00:00", {"site_code": "US-ARM"})
    delivery = deliver(content, "alma", role="observations", sites=TOWERS)
    assert stamps(delivery, "latent_heat", "US-ARM")[0] == ("2010-07-01 18:30", 1800)
    assert at(delivery, "US-ARM") == pytest.approx({"latent_heat": 300, "precipitation": 1.8})
    assert delivery.series.filter(variable="latent_heat")["flag"].to_list() == [None, "gap-filled"]
    assert delivery.sites.rows() == [("US-ARM", 36.6, 262.5)]
    with pytest.raises(InputError, match="UTC offset"):
        deliver(content, "alma", sites=TOWERS, offset=None)


def test_pals_stamps_the_end_and_marks_measurements_with_1():
    delivery = deliver(
        alma("2010-07-01 12:00:00", {"PALS_dataset_name": "KrugerFluxnet"}), "alma", sites=TOWERS, offset=2
    )
    assert stamps(delivery, "latent_heat", "Kruger")[0] == ("2010-07-01 10:00", 1800)
    assert delivery.series["flag"].to_list() == ["gap-filled", None]


def test_a_file_without_a_name_goes_to_the_station_at_its_place():
    assert set(deliver(alma("2010-01-01", {}), "alma", sites=TOWERS).series["site"]) == {"US-ARM"}


def test_real_pals_sunshine_peaks_at_solar_noon(real_data):
    rows = deliver(
        real_data / "native/alma/KrugerFluxnet.1.4_met.nc.gz", "alma", role="forcing", sites=TOWERS, offset=2
    ).series
    sun = rows.filter(variable="shortwave_down")
    hour = (sun["time"].dt.epoch("s") - 900) % 86400 / 3600
    assert np.average(hour, weights=sun["value"]) == pytest.approx(12 - 31.5 / 15, abs=0.24)


@pytest.mark.parametrize("name", ["US-ARM_2004-2005_FLUXNET2015_Flux.nc", "sim_US-ARM_2004-2005.nc"])
def test_real_daily_means_cover_whole_local_days(real_data, name):
    days = stamps(deliver(real_data / "native/alma" / name, "alma", sites=TOWERS), "latent_heat", "US-ARM")
    assert (len(days), days[0], days[-1]) == (731, ("2004-01-02 06:00", 86400), ("2006-01-01 06:00", 86400))


def test_an_old_ebbr_file_keeps_its_time_of_day_and_turns_its_sign():
    fields = {"e": [-300, 5, -1200, -900], "qc_e": [0, 0, 2, 0], "bowen": [0.3, 2, 0.1, -0.95]}
    delivery = deliver(arm_file("sgp30ebbrE13.b1", date(2005, 6, 1), fields, hour=6), "arm")
    assert stamps(delivery, "latent_heat", "sgpE13")[:2] == [
        ("2005-06-01 06:00", 1800),
        ("2005-06-01 06:30", 1800),
    ]
    assert delivery.series["value", "flag"].rows() == [
        (300, None),
        (-5, None),
        (1200, "provider: 2"),
        (900, "provider: Bowen ratio near -1"),
    ]
    assert delivery.sites.rows() == [("sgpE13", 36.605, -97.485, 318)]


def test_an_unknown_instrument_is_named():
    with pytest.raises(InputError, match="'ceil' is not EBBR"):
        deliver(arm_file("sgpceilC1.b1", date(2005, 6, 1), {"h": [1, 2]}), "arm")


def read_arm(real_data, pattern):
    rows = deliver(next((real_data / "native/arm").glob(pattern)), "arm", role="observations").series
    return rows, rows.with_columns(pl.col("variable").cast(str)).pivot(
        "variable", index="time", values="value"
    )


def test_real_ebbr_closes_its_energy_balance_and_ecor_keeps_time_with_it(real_data):
    (_, ebbr), (_, ecor) = read_arm(real_data, "*ebbr*"), read_arm(real_data, "*ecor*")
    spent = ebbr["latent_heat"] + ebbr["sensible_heat"] + ebbr["ground_heat"]
    np.testing.assert_allclose(spent, ebbr["net_radiation"], atol=0.2)
    both = ecor.join(ebbr["time", "net_radiation"], on="time").sort("time").fill_nan(None)
    changes = both.select(
        pl.col("net_radiation").diff(), flux=(pl.col("latent_heat") + pl.col("sensible_heat")).diff()
    )
    assert changes.select(pl.corr("net_radiation", "flux")).item() > 0.6  # passing clouds reach both at once


def test_real_arm_weather_and_radiation(real_data):
    _, weather = read_arm(real_data, "*met*")
    # The file's first minute: 1.577 °C, 97.9 kPa and a vapour pressure of 0.592 kPa.
    assert weather["air_temperature", "pressure", "specific_humidity"].row(0) == pytest.approx(
        (274.727, 97_900, 0.00377), rel=1e-3
    )
    rows, _ = read_arm(real_data, "*sirs*")
    assert rows.filter(variable="shortwave_down")["flag"].null_count() == 1440


def arm_day(stream, fields, **attributes):
    variables = {
        name: (("time",), np.float32(values), {"units": unit}) for name, (values, unit) in fields.items()
    }
    time = ("time",), [60.0, 120, 180], {"units": "seconds since 2004-01-01 00:00:00 0:00"}
    return deliver(netcdf({"time": time, **variables}, {"datastream": stream, **attributes}), "arm")


def test_dqms_codes_1_to_3_mean_passed():
    fields = {"down_short_hemisp": ([1, 2, 3], "W/m^2"), "qc_down_short_hemisp": ([1, 3, 14], "1")}
    assert arm_day("sgpsirsC1.b1", fields, qc_method="DQMS").series["flag"].to_list() == [
        None,
        None,
        "provider: 14",
    ]


def test_eddy_covariance_has_no_trouble_with_the_bowen_ratio():
    fields = {"latent_flux": ([20, 20, 20], "W/m^2"), "Bowen_ratio": ([-1, -1, -1], "1")}
    assert arm_day("sgpecorsfE39.b1", fields).series["flag"].null_count() == 3


def test_the_optical_gauge_stands_in_for_a_bucket_that_gave_nothing():
    fields = {"tbrg_precip_total": ([-9999] * 3, "mm"), "org_precip_rate_mean": ([60, 0, 6], "mm/hr")}
    delivery = arm_day("enametC1.b1", fields)
    assert delivery.series["value"].to_list() == pytest.approx([1, 0, 0.1])
    assert "org_precip_rate_mean" in delivery.notes[0]
