"""`format = "netcdf"`: keys in the project file, and the ready mappings."""

import numpy as np
import pytest
from projects import run_stages
from providers.grids import AXES, at, deliver, field, hours, netcdf, stamps

from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import InputError

PROFILE = np.array([0.1, 0.2, 0.3, 0.4])
TOP_METRE = 0.1 * 0.1 + 0.3 * 0.2 + 0.6 * 0.3


def layered(values, unit):
    return (
        ("time", "z", "lat", "lon"),
        np.broadcast_to(np.reshape(values, (1, -1, 1, 1)), (1, len(values), 4, 5)),
        {"units": unit},
    )


def test_a_new_model_needs_only_keys(tmp_path):
    fields = {"SM": layered(PROFILE * [50, 100, 350, 1500], "mm"), "HEAT": field(-120, "W/m^2")}
    (tmp_path / "out.nc").write_bytes(netcdf({**AXES, "time": hours([3]), **fields}))
    (tmp_path / "sites.csv").write_text("site,latitude,longitude,utc_offset_hours\na,36.2,-97.7,-6\n")
    (tmp_path / "landaudit.toml").write_text(
        """[sites]
        path = "sites.csv"
        [observations.new]
        path = "out.nc"
        format = "netcdf"
        columns = { soil_moisture = "SM", latent_heat = "-HEAT" }
        layer_bottoms_cm = [5, 15, 50, 200]
        stamp = "start"
        step = "3h"
        clock = "local-standard" """
    )
    assert not run_stages(tmp_path, "ingest").problems
    query = "select variable, value from series where time = '2010-07-01 12:00Z' and interval_seconds = 10800"
    assert dict(Warehouse(tmp_path).sql(query).iter_rows()) == pytest.approx(
        {"soil_moisture_10cm": 0.15, "soil_moisture_100cm": 0.005 + 0.02 + 0.105 + 0.2, "latent_heat": 120}
    )


def test_granules_that_are_read_anew_leave_nothing_of_their_old_reading(tmp_path):
    for hour in (3, 6):
        content = netcdf({**AXES, "time": hours([hour]), "precipitation": field(hour, "mm")})
        (tmp_path / f"{hour}.nc").write_bytes(content)

    def stored(stamp):
        (tmp_path / "sites.csv").write_text("site,latitude,longitude\na,36.2,-97.7\nb,36.3,-97.7\n")
        keys = f'path = "*.nc"\nstep = "3h"\nstamp = "{stamp}"'
        (tmp_path / "landaudit.toml").write_text(f'[sites]\npath = "sites.csv"\n[forcing.rain]\n{keys}')
        assert not run_stages(tmp_path, "ingest").problems
        return (
            Warehouse(tmp_path)
            .sql("select site, strftime(time, '%H:%M'), value from series order by all")
            .rows()
        )

    assert len(stored("end")) == 4
    assert stored("middle") == [(site, *row) for site in "ab" for row in (("04:30", 3), ("07:30", 6))]


@pytest.mark.parametrize("bounds", [True, False])
def test_a_calendar_without_leap_days_leaves_29_february_empty(bounds):
    time = {"time": hours([24, 48, 72], "2012-02-27", calendar="noleap", bounds="tb")}
    time |= {"tb": (("time", "two"), [[0.0, 24], [24, 48], [48, 72]])} if bounds else {}
    content = netcdf({**AXES, **time, "latent_heat": field(1, "W m-2", steps=3)})
    delivery = deliver(content, "netcdf", **{} if bounds else {"stamp": "end"})
    assert stamps(delivery, "latent_heat") == [
        (f"2012-{day} 00:00", 86400) for day in ("02-28", "02-29", "03-02")
    ]


def test_a_files_own_station_is_stored_with_a_longitude_west_of_greenwich(tmp_path):
    place = {"site": (("site",), ["x"]), "lat": (("site",), [50.0]), "lon": (("site",), [350.0])}
    flux = ("time",), [1.0, 2.0], {"units": "W m-2"}
    (tmp_path / "x.nc").write_bytes(netcdf({**place, "time": hours([1, 2]), "latent_heat": flux}))
    (tmp_path / "landaudit.toml").write_text('[observations.x]\npath = "x.nc"\nstamp = "end"')
    assert not run_stages(tmp_path, "ingest").problems
    assert Warehouse(tmp_path).sql("select site, longitude from sites").rows() == [("x", -10)]


def test_precipitation_follows_its_unit_as_an_amount_or_a_rate():
    keys = {"columns": {"precipitation": "Rainf"}, "stamp": "end", "step": "1h", "role": "forcing"}
    for value, unit, expected in [(2.0, "kg m-2", 2.0), (0.0005, "kg m-2 s-1", 1.8)]:
        content = netcdf({**AXES, "time": hours([1]), "Rainf": field(value, unit)})
        assert at(deliver(content, "netcdf", **keys)) == pytest.approx({"precipitation": expected})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"columns": {"latent_heat": "Qle"}, "stamp": None}, "does not say what its times mean"),
        ({"columns": {"latent_heat": "Qle"}, "step": None}, "length of its intervals"),
        ({"columns": {"latent_heat": "Qlee"}}, "no variable 'Qlee'; the nearest known one is 'Qle'"),
        ({"columns": {"latent_heet": "Qle"}}, "nearest known one is 'latent_heat'"),
        ({"columns": {"latent_heat": "odd"}}, "unknown unit 'blorps'"),
        ({"columns": {"latent_heat": "bare"}}, "bare has no unit"),
        ({"columns": {"soil_moisture": "SM"}}, "layer_bottoms_cm"),
        ({"columns": {"soil_moisture": "SM"}, "layer_bottoms_cm": [10, 40]}, "4 layers, but 2 depths"),
        ({"columns": {"soil_moisture_10cm": "SM"}}, "name it as `soil_moisture`"),
        ({"columns": {"soil_moisture": "one"}, "layer_bottoms_cm": [200]}, "give neither"),
        ({}, "none of its variables"),
    ],
)
def test_what_cannot_be_told_is_asked_for(keys, message):
    fields = {
        "Qle": field(1, "W m-2"),
        "odd": field(1, "blorps"),
        "bare": field(1, ""),
        "one": field(0.3, "1"),
    }
    content = netcdf({**AXES, "time": hours([1]), "SM": layered(PROFILE, "m3 m-3"), **fields})
    with pytest.raises(InputError, match=message):
        deliver(content, "netcdf", **{k: v for k, v in {"stamp": "end", "step": "1h", **keys}.items() if v})


def test_all_that_is_lacking_is_asked_for_at_once():
    content = netcdf({**AXES, "time": hours([1]), "SM": layered(PROFILE, ""), "Qle": field(1, "")})
    with pytest.raises(
        InputError, match=r"stamp = .*step = .*latent_heat = .*layer_bottoms_cm.*soil_moisture = "
    ):
        deliver(content, "netcdf", columns={"latent_heat": "Qle", "soil_moisture": "SM"})


def test_a_file_that_follows_cf_needs_no_keys():
    content = netcdf(
        {
            **AXES,
            "time": hours([12], bounds="tb"),
            "tb": (("time", "two"), [[0.0, 24.0]]),
            "z": (("z",), [0.05, 0.25, 0.7, 1.5], {"units": "m", "bounds": "zb"}),
            "zb": (("z", "two"), [[0, 0.1], [0.1, 0.4], [0.4, 1], [1, 2]]),
            "mrsol": (
                *layered(PROFILE * [100, 300, 600, 1000], "")[:2],
                {"units": "kg m-2", "standard_name": "mass_content_of_water_in_soil_layer"},
            ),
            "hfls": field(80, "W m-2", standard_name="surface_upward_latent_heat_flux"),
            "air_temperature": field(20, "degC", cell_methods="time: point"),
        }
    )
    delivery = deliver(content, "netcdf")
    assert at(delivery) == pytest.approx(
        {
            "soil_moisture_10cm": 0.1,
            "soil_moisture_100cm": TOP_METRE,
            "latent_heat": 80,
            "air_temperature": 293.15,
        }
    )
    assert stamps(delivery, "latent_heat") == [("2010-07-02 00:00", 86400)]
    assert stamps(delivery, "air_temperature") == [("2010-07-01 12:00", 0)]


def test_a_station_file_brings_its_sites_probes_and_flags():
    moisture = np.array([[[20.0, 30], [21, 31]], [[40, 50], [41, 51]]])
    content = netcdf(
        {
            "id": (("station",), ["x", "y"], {"cf_role": "timeseries_id"}),
            "lat": (("station",), [50.0, 51]),
            "lon": (("station",), [350.0, 4]),
            "time": hours([1, 2]),
            "depth": (("depth",), [5.0, 50], {"units": "cm"}),
            "vwc": (("station", "time", "depth"), moisture, {"units": "%"}),
            "qc": (("station", "time"), np.int8([[0, 3], [0, 0]])),
        }
    )
    columns = {"soil_moisture": "vwc", "flag": "qc"}
    delivery = deliver(content, "netcdf", role="observations", columns=columns, stamp="instant")
    assert delivery.sites.rows() == [("x", 50, 350), ("y", 51, 4)]
    rows = delivery.series.filter(site="x", depth_m=0.5)
    assert rows["sensor", "value", "flag"].rows() == [("50cm", 0.3, None), ("50cm", 0.31, "provider: 3")]


def test_lis_output_has_no_time_dimension_and_no_coordinates_over_water():
    flat, latitudes = ("north_south", "east_west"), np.tile(AXES["lat"][1][:, None], 5)
    latitudes[3, 4] = -9999
    fill = {"_FillValue": -9999.0}

    def grid(value, unit):
        return flat, np.where(latitudes < 0, -9999, value), {"units": unit, **fill}

    soil = np.where(latitudes < 0, -9999, PROFILE[:, None, None])
    content = netcdf(
        {
            "lat": (flat, latitudes, fill),
            "lon": (flat, np.where(latitudes < 0, -9999, AXES["lon"][1]), fill),
            "time": (
                ("time",),
                [0.0],
                {"units": "minutes since 2010-07-01 03:00:00", "time_increment": "10800"},
            ),
            "SoilMoist_inst": (("SoilMoist_profiles", *flat), soil, {"units": "m^3 m-3", **fill}),
            "Evap_tavg": grid(4e-5, "kg m-2 s-1"),
            "Tair_f_tavg": grid(290, "K"),
        },
        {
            "SOIL_LAYER_THICKNESSES": np.float32([10, 30, 60, 100]),
            "MAP_PROJECTION": "EQUIDISTANT CYLINDRICAL",
            "SOUTH_WEST_CORNER_LAT": np.float32(36.0625),
            "SOUTH_WEST_CORNER_LON": np.float32(-97.9375),
            "DX": np.float32(0.125),
            "DY": np.float32(0.125),
        },
    )
    delivery = deliver(content, "netcdf", mapping="lis")
    assert at(delivery) == pytest.approx(
        {"soil_moisture_10cm": 0.1, "soil_moisture_100cm": TOP_METRE, "latent_heat": 100.04}
    )
    assert stamps(delivery, "latent_heat") == [("2010-07-01 03:00", 10800)]
    assert stamps(delivery, "soil_moisture_10cm") == [("2010-07-01 03:00", 0)]
    assert delivery.left_out == {"b": "in a water or masked cell"}
    assert at(deliver(content, "netcdf", mapping="lis", role="forcing")) == {"air_temperature": 290}


def test_nldas_3_forcing_covers_the_hour_after_its_time():
    fields = {"Rainf": field(2, "kg m-2", 2), "SWdown": field(300, "W m-2", 2)}
    delivery = deliver(
        netcdf({**AXES, "time": hours([0, 1]), **fields}), "netcdf", mapping="nldas-3", role="forcing"
    )
    assert at(delivery) == {"precipitation": 2, "shortwave_down": 300}
    assert stamps(delivery, "precipitation")[0] == ("2010-07-01 01:00", 3600)
    assert stamps(delivery, "shortwave_down")[0] == ("2010-07-01 00:00", 0)


def test_nldas_3_output_has_noah_mps_layers():
    content = netcdf({**AXES, "time": hours([1]), "SoilMoist": layered(PROFILE, "m3 m-3")})
    assert at(deliver(content, "netcdf", mapping="nldas-3", step="1h"))[
        "soil_moisture_100cm"
    ] == pytest.approx(TOP_METRE)


def test_gldas_names_its_layers():
    amounts = {"0_10": 10, "10_40": 60, "40_100": 180, "100_200": 400}
    fields = {f"SoilMoi{layer}cm_inst": field(amount, "kg m-2") for layer, amount in amounts.items()}
    content = netcdf({**AXES, "time": hours([3]), "Rainf_f_tavg": field(1e-4, "kg m-2 s-1"), **fields})
    model = deliver(content, "netcdf", mapping="gldas")
    assert at(model) == pytest.approx({"soil_moisture_10cm": 0.1, "soil_moisture_100cm": TOP_METRE})
    assert at(deliver(content, "netcdf", mapping="gldas", role="forcing")) == pytest.approx(
        {"precipitation": 1.08}
    )


def test_a_satellite_scene_may_be_an_overpass_or_a_composite():
    def scene(start, end, value, unit):
        grid = ("lat", "lon"), np.full((4, 5), value), {"units": unit, "_FillValue": -1.0}
        content = netcdf({**AXES, "ET": grid}, {"time_coverage_start": start, "time_coverage_end": end})
        return deliver(content, "netcdf", role="satellite", columns={"latent_heat": "ET"})

    overpass = scene("2020-07-01T17:30:00Z", "2020-07-01T17:30:52Z", 250.0, "W/m2")
    assert stamps(overpass, "latent_heat") == [("2020-07-01 17:30", 0)]
    composite = scene("2020-07-03", "2020-07-10", 24.0, "kg/m^2")
    assert stamps(composite, "latent_heat") == [("2020-07-11 00:00", 8 * 86400)]
    assert at(composite)["latent_heat"] == pytest.approx(3 * 2.501e6 / 86400)
    assert scene("2020-07-03", "2020-07-10", -1.0, "kg/m^2").series is None
