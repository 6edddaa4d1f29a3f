"""Synthetic files in the layouts that models write, read with no keys unless a test gives them."""

import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import run_stages
from providers.grids import (
    AXES,
    DAY,
    HOUR,
    MM_AN_HOUR,
    PROFILE,
    STATIONS,
    TOP_METRE,
    at,
    deliver,
    field,
    hours,
    layered,
    netcdf,
    over_time,
    read,
    stamps,
    values,
)

from landaudit.tasks.sources.netcdf.grid import open_grid
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series

TENTHS = {"lat": (("lat",), 36.15 + 0.1 * np.arange(4)), "lon": (("lon",), -97.8 + 0.1 * np.arange(5))}


def saved(folder, **contents):
    for name, content in contents.items():
        (folder / f"{name}.nc").write_bytes(content)
    return tuple(sorted(folder.glob("*.nc")))


def era5_land(hours_since_midnight, axes=TENTHS):
    """2 mm a day in the hour to 03:00, and 100 W/m2 of latent heat from 06 to 18 UTC."""
    of_day = (np.array(hours_since_midnight) - 1) % 24 + 1
    rain, heat = 0.002 * (of_day >= 3), -100.0 * HOUR * np.clip(of_day - 6, 0, 12)
    fields = {"tp": over_time(rain, "m"), "slhf": over_time(heat, "J m**-2")}
    return netcdf({**axes, "time": hours(hours_since_midnight), **fields}, {"GRIB_centre": "ecmf"})


@pytest.mark.parametrize("axes", [TENTHS, AXES], ids=["its own grid", "another grid"])
@pytest.mark.parametrize(
    "keys", [{}, {"stamp": "end", "columns": {"precipitation": "tp", "latent_heat": "-slhf"}}]
)
def test_era5_land_counts_from_midnight(axes, keys):
    delivery = deliver(era5_land(range(1, 73), axes), "netcdf", role="observations", **keys)
    assert values(delivery, "precipitation") == pytest.approx([0, 0, 2, *[0] * 21] * 3)
    assert values(delivery, "latent_heat") == pytest.approx([*[0] * 6, *[100] * 12, *[0] * 6] * 3)


def test_era5_land_at_picked_hours_gives_longer_intervals():
    for picked, seconds, expected in [
        ([6, 12, 18, 24], 6 * HOUR, [0, 100, 100, 0]),
        ([24, 48], DAY, [50, 50]),
    ]:
        delivery = deliver(era5_land(picked), "netcdf")
        assert values(delivery, "latent_heat") == pytest.approx(expected)
        assert {length for _, length in stamps(delivery, "latent_heat")} == {seconds}


def test_a_total_takes_the_hour_before_it_from_another_file_whatever_its_name(tmp_path):
    files = saved(tmp_path, june=era5_land(range(24)), july=era5_land(range(24, 48)))
    alone = deliver(tmp_path / "july.nc", "netcdf")
    assert (stamps(alone, "latent_heat")[0][0], alone.awaits_earlier) == ("2010-07-02 01:00", True)
    with zipfile.ZipFile(tmp_path / "june.zip", "w") as archive:
        archive.write(tmp_path / "june.nc", "data_0.nc")
    for others in (files, (tmp_path / "july.nc", tmp_path / "june.zip")):
        joined = deliver(tmp_path / "july.nc", "netcdf", files=others)
        assert stamps(joined, "latent_heat")[0] == ("2010-07-02 00:00", HOUR)
        assert (values(joined, "latent_heat")[0], joined.awaits_earlier) == (0, False)


def test_era5_is_positive_downward_and_its_amounts_cover_one_hour_however_far_apart():
    heat = over_time([-200 * HOUR, -50 * HOUR], "J m**-2", standard_name="surface_upward_latent_heat_flux")
    fields = {"slhf": heat, "tp": over_time([0.002, 0.001], "m"), "t2m": field(293.15, "K", 2)}
    fields |= {"d2m": field(283.15, "K", 2), "sp": field(1e5, "Pa", 2)}
    delivery = read({"time": hours([12, 18]), **fields}, role="observations")
    # Air with a dew point of 10 °C holds 1,228 Pa of vapour.
    expected = {"latent_heat": 200, "precipitation": 2, "air_temperature": 293.15, "pressure": 1e5}
    assert at(delivery) == pytest.approx(expected | {"specific_humidity": 0.007674}, rel=1e-3)
    assert stamps(delivery, "precipitation") == [("2010-07-01 12:00", HOUR), ("2010-07-01 18:00", HOUR)]
    assert stamps(delivery, "air_temperature")[0] == ("2010-07-01 12:00", 0)


def test_era5_monthly_means_hold_an_average_day():
    fields = {"tp": field(0.002, "m", 2), "slhf": field(-50 * DAY, "J m**-2", 2)}
    delivery = read({"time": hours([0, 744], "2012-01-01"), **fields}, role="observations")
    assert values(delivery, "precipitation") == pytest.approx([62, 58])
    assert values(delivery, "latent_heat") == pytest.approx([50, 50])
    assert stamps(delivery, "precipitation")[1] == ("2012-03-01 00:00", 29 * DAY)


def test_ecmwf_amounts_that_could_be_of_either_product_are_asked_about():
    point = {"time": hours([2, 3]), "tp": (("time",), [0.001, 0.003], {"units": "m"})}
    with pytest.raises(InputError, match='"era5" or "era5-land"'):
        deliver(netcdf(point), "netcdf", site="a", role="forcing")
    for mapping, last in [("era5", 3), ("era5-land", 2)]:
        delivery = deliver(netcdf(point), "netcdf", site="a", role="forcing", mapping=mapping)
        assert values(delivery, "precipitation")[-1] == pytest.approx(last)


def test_era5s_top_layer_stands_for_10_cm_and_its_sea_is_left_out():
    top = np.full((1, 4, 5), 0.2)
    top[0, 3, 4] = 0
    fields = {"time": hours([1]), "swvl1": field(top, "m**3 m**-3"), "skt": field(290, "K")}
    delivery = read(fields)
    assert at(delivery) == pytest.approx({"soil_moisture_10cm": 0.2, "surface_temperature": 290})
    assert delivery.notes == ["the layer from 0 to 7 cm stands for soil_moisture_10cm"]
    assert (set(delivery.series["site"]), delivery.left_out) == ({"a"}, {"b": "in a water or masked cell"})
    deeper = at(read(fields | {"swvl2": field(0.3, "m3 m-3"), "swvl3": field(0.4, "m3 m-3")}))
    assert (deeper["soil_moisture_10cm"], deeper["soil_moisture_100cm"]) == pytest.approx((0.23, 0.365))


def wrf(hours_run, attributes=None, start="2010-07-01_00:00:00", **fields):
    count = len(hours_run)
    texts = [str(np.datetime64("2010-07-01T00:00:00") + HOUR * n).replace("T", "_") for n in hours_run]
    north, east = np.meshgrid(AXES["lat"][1], AXES["lon"][1], indexing="ij")
    variables = {
        "XLAT": field(north, "degree_north", count),
        "XLONG": field(east, "degree_east", count),
        **fields,
    }
    names = {"time": "Time", "lat": "south_north", "lon": "west_east"}
    variables = {key: (tuple(names.get(d, d) for d in its[0]), *its[1:]) for key, its in variables.items()}
    variables["Times"] = ("Time", "DateStrLen"), np.array([list(text) for text in texts], "S1")
    said = {"TITLE": " OUTPUT FROM WRF V4.5 MODEL", "SIMULATION_START_DATE": start}
    return netcdf(variables, said | (attributes or {}))


@pytest.mark.parametrize(("scheme", "ground"), [(2, -30), (4, 30)])
def test_wrf_as_it_is_written(scheme, ground):
    land = np.ones((4, 5))
    land[3, 4] = 0
    content = wrf(
        [0, 1, 2],
        {"SF_SURFACE_PHYSICS": scheme},
        LH=over_time([0, 200, 300], "W m-2"),
        GRDFLX=over_time([0, ground, ground], "W m-2"),
        SMOIS=layered(PROFILE, "m3 m-3", "soil_layers_stag", 3),
        DZS=(("time", "soil_layers_stag"), np.float32([[0.1, 0.3, 0.6, 1]] * 3)),
        VEGFRA=field(80, "", 3),
        LANDMASK=field(land, "", 3),
        RAINNC=over_time([0, 1, 1], "mm"),
        RAINC=over_time([0, 2, 6], "mm"),
        Q2=field(0.01, "kg kg-1", 3),
    )
    model, weather = deliver(content, "netcdf"), deliver(content, "netcdf", role="forcing")
    soil = {"soil_moisture_10cm": 0.1, "soil_moisture_100cm": TOP_METRE, "vegetation_fraction": 0.8}
    assert at(model) == pytest.approx({"latent_heat": 200, "ground_heat": 30, **soil})
    assert stamps(model, "latent_heat") == [("2010-07-01 01:00", 0), ("2010-07-01 02:00", 0)]
    assert list(model.left_out) == ["b"]
    assert values(weather, "precipitation", "b") == [3, 4]
    assert at(weather)["specific_humidity"] == pytest.approx(10 / 1010)


@given(rain=st.lists(st.integers(0, 60), min_size=2, max_size=7), cuts=st.sets(st.integers(1, 7), max_size=3))
def test_rain_is_recovered_however_a_run_is_cut_into_files(tmp_path_factory, rain, cuts):
    buckets, rest = np.divmod(np.cumsum([0, *rain]), 100)
    parts = [part for part in np.split(np.arange(len(rest)), sorted(cuts)) if len(part)]
    contents = {
        f"{part[0]}": wrf(
            part,
            {"BUCKET_MM": 100.0},
            RAINNC=over_time(rest[part], "mm"),
            I_RAINNC=over_time(buckets[part], ""),
        )
        for part in parts
    }
    files = saved(tmp_path_factory.mktemp("run"), **contents)
    deliveries = [deliver(path, "netcdf", role="forcing", files=files) for path in files]
    assert [
        mm for each in deliveries if each.series is not None for mm in values(each, "precipitation")
    ] == rain


def test_a_new_wrf_run_counts_from_zero_again(tmp_path):
    first = wrf([0, 1, 2], RAINNC=over_time([0, 1, 2], "mm"))
    second = wrf([3, 4], start="2010-07-01_02:00:00", RAINNC=over_time([5, 6], "mm"))
    files = saved(tmp_path, first=first, second=second)
    assert values(deliver(files[1], "netcdf", role="forcing", files=files), "precipitation") == [5, 1]


def nwm(hour, total):
    """Its origin of 40° N, 97° W is in the cell [1, 2]."""
    crs = {"grid_mapping_name": "lambert_conformal_conic", "standard_parallel": [30.0, 60.0]}
    crs |= {
        "longitude_of_central_meridian": -97.0,
        "latitude_of_projection_origin": 40.0,
        "earth_radius": 6.37e6,
    }
    grid = total * np.arange(20.0).reshape(1, 4, 5) / 7
    variables = {
        "time": hours([hour]),
        "y": (("y",), 1000.0 * np.arange(-1, 3), {"units": "m"}),
        "x": (("x",), 1000.0 * np.arange(-2, 3), {"units": "m"}),
        "crs": ((), np.int8(0), crs),
        "ACCET": (("time", "y", "x"), grid, {"units": "mm", "grid_mapping": "crs"}),
    }
    return netcdf(
        variables,
        {"TITLE": "OUTPUT FROM WRF-Hydro v5.2.0", "model_initialization_time": "2009-01-01_00:00:00"},
    )


def test_the_nwms_totals_are_ingested_across_files_on_its_projection(tmp_path):
    (tmp_path / "nwm").mkdir()
    (tmp_path / "sites.csv").write_text("site,latitude,longitude\na,40,-97\nb,40.018,-97\nout,41,-97\n")
    keys = 'path = "nwm"\nformat = "netcdf"'
    (tmp_path / "landaudit.toml").write_text(f'[sites]\npath = "sites.csv"\n[observations.nwm]\n{keys}')
    for arrivals in ([(6, 90.3), (9, 0.6)], [(3, 90)]):  # the first file comes late
        for hour, total in arrivals:
            (tmp_path / f"nwm/20100701{hour:02}00.LDASOUT_DOMAIN1").write_bytes(nwm(hour, total))
        assert not run_stages(tmp_path, "ingest").problems
    rows = Warehouse(tmp_path).sql("from series order by site, time")
    assert rows["value"].to_list() == pytest.approx(np.array([0.1, 0.2, 1.7 / 7, 3.4 / 7]) * MM_AN_HOUR)
    assert set(rows["interval_seconds"]) == {3 * HOUR}


def test_hrldas_is_placed_by_its_attributes_or_by_another_file(tmp_path):
    dimensions, numbered = ("Time", "south_north", "west_east"), np.arange(20.0).reshape(1, 4, 5)
    soil = np.broadcast_to(PROFILE[:, None], (1, 4, 4, 5))
    variables = {
        "Times": (("Time", "DateStrLen"), np.array([list("2010-07-01_01:00:00")], "S1")),
        "LH": (dimensions, numbered, {"units": "W m{-2}"}),
        "SOIL_M": (("Time", "south_north", "soil_layers_stag", "west_east"), soil, {"units": "m3/m3"}),
    }
    said = {"TITLE": "OUTPUT FROM HRLDAS v20150506"}
    lambert = {
        "MAP_PROJ": 1,
        "TRUELAT1": 30.0,
        "TRUELAT2": 60.0,
        "STAND_LON": -97.0,
        "LAT1": 30.0,
        "LON1": -97.0,
    }
    content = netcdf(variables, said | lambert | {"DX": 1000.0, "DY": 1000.0})
    # At a true latitude, 0.018° north is 2 km and 0.031° east is 3 km.
    delivery = deliver(content, "netcdf", sites={"a": (30.018, -96.969)})
    assert at(delivery) == pytest.approx(
        {"latent_heat": 13, "soil_moisture_10cm": 0.1, "soil_moisture_100cm": TOP_METRE}
    )
    assert "usual layers" in delivery.notes[0]
    with pytest.raises(InputError, match="`coordinates`"):
        deliver(netcdf(variables, said), "netcdf")
    (setup,) = saved(tmp_path, setup=wrf([0]))
    assert at(deliver(netcdf(variables, said), "netcdf", coordinates=str(setup)))["latent_heat"] == 7


def clm(days, bounds, since, **fields):
    time = ("time",), np.float32(days), {"units": f"days since {since}", "calendar": "noleap", "bounds": "tb"}
    return {"time": time, "tb": (("time", "hist_interval"), np.array(bounds, float)), **fields}


@pytest.mark.parametrize("step_zero", [0, -1 / 48])
@pytest.mark.parametrize("keys", [{}, {"stamp": "end", "step": "1d"}])
def test_clms_first_record_covers_no_time(step_zero, keys):
    rain, snow = over_time(np.arange(4) / DAY, "mm/s"), field(1 / DAY, "mm/s", 4)
    content = clm(range(4), [[step_zero, 0], [0, 1], [1, 2], [2, 3]], "2020-02-27", RAIN=rain, SNOW=snow)
    delivery = read(content, {"source": "Community Terrestrial Systems Model"}, role="forcing", **keys)
    assert values(delivery, "precipitation") == pytest.approx([2, 3, 4])
    assert stamps(delivery, "precipitation") == [
        (f"2020-{day} 00:00", DAY) for day in ("02-28", "02-29", "03-02")
    ]


@pytest.mark.parametrize("days", [[31, 59], [15.5, 45]], ids=["stamped at the end", "in the middle"])
def test_clms_monthly_history_covers_calendar_months(days):
    nodes = np.float32([0.01, 0.04, 0.09, 0.16, 0.26, 0.4, 0.58, 0.8, 1.06, 1.36])
    content = clm(
        days,
        [[-1 / 48, 31], [31, 59]],
        "2020-01-01",
        levgrnd=(("levgrnd",), nodes, {"units": "m"}),
        H2OSOI=layered([0.1, 0.2, *[0.3] * 7], "mm3/mm3", "levsoi", 2),
        TSOI=layered(280.0 + np.arange(10), "K", "levgrnd", 2),
        FSA=field(150, "W/m^2", 2),
        FIRA=field(60, "W/m^2", 2),
        GPP=field(12.011e-6, "gC/m^2/s", 2),
        NEE=field(1, "blorps", 2),
        QRUNOFF=field(1 / DAY, "mm/s", 2),
        H2OSNO=field(12, "mm", 2),
    )
    delivery = read(content)
    soil = {"soil_moisture_10cm": 0.22, "soil_moisture_100cm": 0.292, "soil_temperature": 280}
    assert at(delivery) == pytest.approx(
        {"net_radiation": 90, "gpp": 1, "runoff": 31, "snow_water_equivalent": 12, **soil}
    )
    assert stamps(delivery, "gpp") == [("2020-02-01 00:00", 31 * DAY), ("2020-03-01 00:00", 29 * DAY)]
    assert delivery.notes[0].startswith("nee is left out: unknown unit")


def cable(averaging, seconds, clock):
    place, tiled = ("y", "x"), ("time", "patch", "y", "x")
    soil = np.broadcast_to(np.reshape([0.1, 0.3], (1, 2, 1, 1, 1)), (2, 2, 2, 1, 1))
    variables = {
        "time": (("time",), seconds, {"units": "seconds since 2010-07-01 00:00:00", "coordinate": clock}),
        "latitude": (place, [[36.2]]),
        "longitude": (place, [[-97.7]]),
        "patchfrac": (tiled[1:], np.reshape([0.75, 0.25], (2, 1, 1))),
        "zse": (("soil",), [0.1, 0.9]),
        "Qle": (tiled, np.reshape([100.0, 200] * 2, (2, 2, 1, 1)), {"units": "W/m^2"}),
        "SoilMoist": (("time", "soil", *tiled[1:]), soil, {"units": "m^3/m^3"}),
    }
    return netcdf(variables, {"Source": "CABLE LSM output file", "Output_averaging": averaging})


@pytest.mark.parametrize("format", ["netcdf", "alma"])
@pytest.mark.parametrize(("clock", "end"), [("GMT", "00:30"), ("LOC", "06:30")])
def test_cable_weights_its_tiles_and_states_its_clock(format, clock, end):
    delivery = deliver(cable("all timesteps recorded", [1800.0, 3600], clock), format)
    assert at(delivery) == pytest.approx(
        {"latent_heat": 125, "soil_moisture_10cm": 0.1, "soil_moisture_100cm": 0.28}
    )
    assert stamps(delivery, "latent_heat")[0] == (f"2010-07-01 {end}", 1800)
    assert delivery.distances_km == {"a": 0}


def test_days_in_local_time_need_no_utc_offset():
    delivery = deliver(cable("daily", [DAY / 2, 3 * DAY / 2], "LOC"), "alma", offset=None)
    assert stamps(delivery, "latent_heat")[0] == ("2010-07-02 00:00", DAY)


@pytest.mark.parametrize(
    ("hour", "interval"),
    [
        (0.5, ("2010-07-01 01:00", HOUR)),
        (12, ("2010-07-02 00:00", DAY)),
        (16 * 24, ("2010-08-01 00:00", 31 * DAY)),
    ],
)
def test_colm_stamps_the_middle_and_keeps_snow_above_its_soil(hour, interval):
    # Its first three layers end at 1.75, 4.51 and 9.06 cm, and the fourth at 16.55.
    liquid = [*[99] * 5, *0.2 * np.array([17.513, 27.579, 45.470, 74.967]), *[50] * 6]
    fields = {
        "f_wliq_soisno": layered(liquid, "kg/m2", "soilsnow"),
        "f_wice_soisno": layered(np.divide(liquid, 2), "kg/m2", "soilsnow"),
    }
    delivery = read({"time": hours([hour]), "f_lfevpa": field(80, "W/m2"), **fields})
    assert at(delivery)["soil_moisture_10cm"] == pytest.approx(0.3, rel=1e-3)
    assert stamps(delivery, "latent_heat") == [interval]


def test_gldas_monthly_runoff_is_the_mean_of_three_hours():
    time = {"time": hours([0], bounds="tb"), "tb": (("time", "two"), [[0.0, 744]])}
    fields = {
        "Qs_acc": field(0.1, "kg m-2"),
        "Qsb_acc": field(0.15, "kg m-2"),
        "SWE_inst": field(3, "kg m-2"),
    }
    delivery = read(time | fields, {"title": "GLDAS2.1 LIS land surface model output monthly mean"})
    assert at(delivery) == pytest.approx({"runoff": 62, "snow_water_equivalent": 3})
    assert stamps(delivery, "snow_water_equivalent") == [("2010-08-01 00:00", 31 * DAY)]


@pytest.mark.parametrize("keys", [{}, {"step": "1d"}, {"step": "1d", "stamp": "end"}])
def test_a_daily_nldas_3_file_holds_the_day_before_its_time(keys):
    time = hours([24], begin_date="20100701", end_date="20100701", end_time="235959")
    fields = {"time": time, "SWdown": field(101, "W m-2"), "Rainf": field(1, "kg m-2")}
    delivery = read(
        fields, {"shortname": "NLDAS_FOR0010_D_3.0", "time_definition": "daily"}, role="forcing", **keys
    )
    assert (
        stamps(delivery, "shortwave_down") == stamps(delivery, "precipitation") == [("2010-07-02 00:00", DAY)]
    )


def test_a_moving_grid_is_refused():
    north = AXES["lat"][1][None, :, None] + np.reshape([0, 0.5], (2, 1, 1))
    with pytest.raises(InputError, match="XLAT changes with time"):
        deliver(wrf([1, 2], LH=field(1, "W m-2", 2), XLAT=field(north, "degree_north", 2)), "netcdf")


def test_the_whole_grid_has_the_values_of_the_stations(tmp_path):
    random = np.random.default_rng(0)
    runoff, soil = random.integers(0, 9, (5, 4, 5)), random.uniform(0.1, 0.4, (5, 4, 4, 5))
    soil[..., 0, 0] = 1
    contents = {
        name: wrf(
            part,
            SFROFF=field(runoff.cumsum(axis=0)[part], "mm", len(part)),
            UDROFF=field(0, "mm", len(part)),
            SMOIS=(("time", "soil_layers_stag", "lat", "lon"), soil[part], {"units": "m3 m-3"}),
        )
        for name, part in {"a": [0, 1, 2], "b": [3, 4]}.items()
    }
    files = saved(tmp_path, **contents)
    grid = open_grid(files)
    assert grid["runoff"].dims == ("time", "south_north", "west_east")
    assert grid["runoff_seconds"].to_numpy().tolist() == [-1, HOUR, HOUR, HOUR, HOUR]
    np.testing.assert_array_equal(grid["runoff"][1:, 1:, ::-2], runoff[1:, 1:, ::-2])
    np.testing.assert_allclose(grid["soil_moisture_10cm"][[4, 0], 2], soil[[4, 0], 0, 2])
    assert grid["runoff"][:, 0, 0].isnull().all()
    assert float(grid["latitude"][1, 2]) == pytest.approx(STATIONS["a"][0], abs=0.0625)
    at_station = values(deliver(files[1], "netcdf", files=files), "soil_moisture_100cm")
    assert grid["soil_moisture_100cm"][3:, 1, 2].to_numpy() == pytest.approx(at_station)


def test_a_real_granule_as_a_whole_grid(real_data):
    path = real_data / "native/nldas/NLDAS_FORA0125_H.A19790101.1300.020.nc"
    expected = at(deliver(path, "nldas", role="forcing", sites={"a": (38.8, -94.8)}))
    for section in (None, Series(path="granules", format="nldas")):
        cell = open_grid(path, section, role="forcing").isel(time=0, lat=110, lon=241)
        assert {name: float(cell[name]) for name in cell.data_vars} == expected


def test_a_missing_file_gives_no_amount_of_twice_the_length(tmp_path):
    files = saved(tmp_path, **{str(hour): nwm(hour, 90 + hour / 10) for hour in (3, 6, 9, 12, 18, 21)})
    read_at = {
        hour: deliver(tmp_path / f"{hour}.nc", "netcdf", files=files, sites={"a": (40, -97)})
        for hour in (6, 12, 18, 21)
    }
    assert (read_at[18].series, read_at[18].awaits_earlier) == (None, True)
    for hour in (6, 12, 21):
        assert values(read_at[hour], "latent_heat") == pytest.approx([0.1 * MM_AN_HOUR])


def test_a_file_of_an_order_that_has_only_weather_is_passed_over_with_a_note():
    delivery = read({"time": hours([1]), "t2m": field(290, "K")}, {"GRIB_centre": "ecmf"})
    assert (delivery.series, "only air_temperature" in delivery.notes[0]) == (None, True)


def test_era_interims_totals_begin_anew_at_noon_too():
    rain = over_time([0.001, 0.003, 0.003, 0.004] * 2, "m")
    delivery = read({"time": hours(range(3, 25, 3)), "tp": rain}, role="forcing")
    assert values(delivery, "precipitation") == pytest.approx([1, 2, 0, 1] * 2)


def test_a_shower_that_ends_at_midnight_does_not_make_era5_a_running_total():
    rain = [0.0] * 22 + [1, 3] + [0] * 24
    delivery = read(
        {"time": hours(range(1, 49)), "tp": over_time(np.divide(rain, 1000), "m")}, role="forcing"
    )
    assert values(delivery, "precipitation") == pytest.approx(rain)
