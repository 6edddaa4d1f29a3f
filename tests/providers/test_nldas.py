"""`format = "nldas"`."""

import gzip
import shutil
import zipfile

import netCDF4
import numpy as np
import pytest
from projects import run_stages
from providers.grids import AXES, STATIONS, at, deliver, field, granule, hours, netcdf, stamps, static_maps
from providers.stand_ins import LOGIN_PAGE, WATER, giovanni_reply

from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import InputError

CELL = (36.1875, -97.6875)
TIMES = np.arange("2005-06-01T00", "2005-06-01T04", dtype="datetime64[h]")
KANSAS = {"a": (38.8, -94.8), "gulf": WATER}


def water(**layers):
    return {f"SoilM_{layer.lstrip('_')}": field(amount, "kg m-2") for layer, amount in layers.items()}


def saved(name, unit, values, product="FORA", **options):
    return giovanni_reply(f"NLDAS_{product}0125_H", name, unit, CELL, TIMES, values, **options)


def project(folder, sites=STATIONS):
    rows = "".join(f"{site},{north},{east}\n" for site, (north, east) in sites.items())
    (folder / "sites.csv").write_text("site,latitude,longitude\n" + rows)
    (folder / "landaudit.toml").write_text(
        '[sites]\npath = "sites.csv"\n[forcing.f]\npath = "in"\nformat = "nldas"'
    )
    (folder / "in").mkdir()
    return folder / "in"


@pytest.mark.parametrize(
    ("product", "layers", "top_metre"),
    [
        ("NOAH", water(_0_10cm=25, _10_40cm=90, _40_100cm=210, _100_200cm=400), 0.325),
        ("NOAH", water(_0_10cm=25, _0_100cm=300, _0_200cm=700), 0.3),
        ("MOS", water(_0_10cm=25, _10_40cm=90, _40_200cm=640), 0.025 + 0.09 + 0.24),
        ("VIC", water(layer1=25, layer2=500, layer3=100, _0_100cm=280), 0.28),
    ],
)
def test_layers_become_volumetric_means_and_evaporation_latent_heat(product, layers, top_metre):
    delivery = deliver(
        granule(product, Evap=field(0.36, "kg m-2"), Rainf=field(1, "kg m-2"), **layers), "nldas"
    )
    assert at(delivery) == pytest.approx(
        {"soil_moisture_10cm": 0.25, "soil_moisture_100cm": top_metre, "latent_heat": 250.1}
    )
    assert stamps(delivery, "latent_heat") == [("2010-07-01 19:00", 3600)]
    assert stamps(delivery, "soil_moisture_10cm") == [("2010-07-01 19:00", 0)]


def test_a_models_rain_counts_as_precipitation_only_with_its_snow():
    rain, snow = field(1, "kg m-2"), field(2, "kg m-2")
    assert at(deliver(granule("NOAH", Rainf=rain, Snowf=snow), "nldas", role="forcing")) == {
        "precipitation": 3
    }
    with pytest.raises(InputError, match="none of its variables"):
        deliver(granule("NOAH", Rainf=rain), "nldas", role="forcing")


def test_a_subset_stamped_on_the_first_of_a_month_must_say_its_period():
    content = netcdf({**AXES, "time": hours([0]), "EVP": field(0.36, "kg/m^2")})
    with pytest.raises(InputError, match="an hour or a month"):
        deliver(content, "nldas", name="subset.nc4")
    hour = deliver(content, "nldas", name="NLDAS_NOAH0125_H.A20100701.0000.002.grb.SUB.nc4")
    month = deliver(content, "nldas", name="subset.nc4", step="31d")
    assert at(hour)["latent_heat"] == pytest.approx(744 * at(month)["latent_heat"])
    assert stamps(month, "latent_heat") == [("2010-08-01 00:00", 744 * 3600)]


def test_daily_sums_do_not_pass_for_hours():
    content = netcdf({**AXES, "time": hours([0, 24, 48]), "EVP": field(2.4, "kg/m^2", 3)})
    with pytest.raises(InputError, match="not hourly"):
        deliver(content, "nldas")
    daily = deliver(content, "nldas", step="1d", stamp="start")
    assert at(daily)["latent_heat"] == pytest.approx(2.4 * 2.501e6 / 86400)


def test_bad_files_are_refused_while_the_rest_is_stored_without_water_cells(tmp_path, capfd):
    folder = project(tmp_path)
    kelvin = np.full((4, 5), 290.0)
    kelvin[3, 4] = -9999
    contents = [granule("FORA", hour, Tair=field(kelvin, "K")) for hour in range(1, 5)]
    (folder / "1.nc").write_bytes(contents[0])
    (folder / "2.nc.gz").write_bytes(gzip.compress(contents[1]))
    with zipfile.ZipFile(folder / "3.zip", "w") as archive:
        archive.writestr("2010/3.nc", contents[2])
    (folder / "4.nc").touch()
    (folder / "5.nc").write_bytes(LOGIN_PAGE)
    empty, page = run_stages(tmp_path, "ingest").problems
    assert "4.nc" in empty
    assert "empty" in empty
    assert "login" in page
    (folder / "4.nc").write_bytes(contents[3])
    (folder / "5.nc").unlink()
    assert not run_stages(tmp_path, "ingest").problems
    assert Warehouse(tmp_path).sql("select site, n from coverage").rows() == [("a", 4)]
    assert capfd.readouterr().err.count("no values at b: in a water or masked cell") == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "extra_key,1\n" + text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.upper().replace("KG M-2", "kg m-2"),
        lambda text: text.rstrip(),
    ],
)
def test_a_saved_reply_keeps_its_first_row_however_it_was_saved(change):
    text = saved("SoilM_0_10cm", "kg m-2", [25.5, -9999, 0, 30.25], "NOAH").decode()
    rows = deliver(change(text).encode(), "nldas", name="reply.csv").series.fill_nan(None)
    assert rows["site", "value", "flag"].rows() == [
        ("a", pytest.approx(0.255), None),
        ("a", None, None),
        ("a", 0, "provider: false zero"),
        ("a", pytest.approx(0.3025), None),
    ]


def test_a_data_rods_reply_of_version_2_is_read():
    keys = "prod_name=NLDAS_NOAH0125_H_v2.0\nparam_short_name=Evap\nunit=kg m-2\nlat= 36.1875\nlon=-97.6875\n"
    text = f"Metadata for Requested Time Series:\n\n{keys}\nDate&Time       Data\n2005-06-01T01:00:00\t0.36\n"
    delivery = deliver(text.encode(), "nldas", name="rod.asc2")
    assert at(delivery) == pytest.approx({"latent_heat": 250.1})
    assert stamps(delivery, "latent_heat") == [("2005-06-01 01:00", 3600)]


@pytest.mark.parametrize("announces_end", [True, False])
def test_a_saved_reply_that_is_cut_short_is_refused(announces_end):
    content = saved("Tair", "K", [295.12] * 4, announces_end=announces_end)
    with pytest.raises(InputError, match="again"):
        deliver(content[: content.index(b"02:00,29") + 8], "nldas", name="reply.csv")


def test_wind_components_in_two_replies_become_a_speed(tmp_path):
    folder = project(tmp_path)
    (folder / "east.csv").write_bytes(saved("Wind_E", "m s-1", [3] * 4))
    assert "needs replies for Wind_N" in run_stages(tmp_path, "ingest").problems[0]
    (folder / "north.csv").write_bytes(saved("Wind_N", "m s-1", [-4] * 4))
    assert not run_stages(tmp_path, "ingest").problems
    assert Warehouse(tmp_path).sql("select variable, value from series").rows() == [("wind_speed", 5)] * 4


def test_the_static_maps_become_real_valued_parameters():
    sites = {**STATIONS, "gulf": WATER}
    classes, green = (
        deliver(static_maps(name), "nldas", role="parameters", sites=sites) for name in ("classes", "gfrac")
    )
    values = {
        (site, name): value for part in (classes, green) for site, name, value in part.parameters.rows()
    }
    assert (values["a", "porosity"], values["b", "porosity"], values["a", "rsmin"]) == (0.457, 0.439, 35)
    assert values["a", "greenness_06"] == pytest.approx(0.3)
    assert {site for site, _ in values} == {"a", "b"}
    assert classes.left_out == green.left_out == {"gulf": "in a water or masked cell"}


def grib(edition, value, **keys):
    eccodes = pytest.importorskip("eccodes")
    handle = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
    grid = {
        "Ni": 5,
        "Nj": 4,
        "jScansPositively": 1,
        "latitudeOfFirstGridPointInDegrees": 36.063,
        "longitudeOfFirstGridPointInDegrees": 262.062,
        "latitudeOfLastGridPointInDegrees": 36.438,
        "longitudeOfLastGridPointInDegrees": 262.562,
        "iDirectionIncrementInDegrees": 0.125,
        "jDirectionIncrementInDegrees": 0.125,
    }
    for key, setting in {"centre": 7, **grid, "dataDate": 20100701, "dataTime": 1800, **keys}.items():
        eccodes.codes_set(handle, key, setting)
    eccodes.codes_set_values(handle, np.full(20, float(value)))
    return eccodes.codes_get_message(handle)


def test_grib_1_layers_are_told_by_their_depths():
    table = {"table2Version": 130, "P1": 0}
    soil = {**table, "indicatorOfParameter": 86, "indicatorOfTypeOfLevel": 112, "topLevel": 0}
    flux = {
        **table,
        "indicatorOfParameter": 121,
        "indicatorOfTypeOfLevel": 1,
        "timeRangeIndicator": 7,
        "P1": 1,
        "P2": 0,
    }
    layers = [
        grib(1, amount, **soil, bottomLevel=depth) for depth, amount in [(200, 700), (100, 300), (10, 25)]
    ]
    content = b"".join([*layers, grib(1, 120, **flux)])
    delivery = deliver(content, "nldas", name="NLDAS_NOAH0125_H.A20100701.1800.002.grb")
    assert at(delivery) == pytest.approx(
        {"soil_moisture_10cm": 0.25, "soil_moisture_100cm": 0.3, "latent_heat": 120}
    )
    assert stamps(delivery, "latent_heat") == [("2010-07-01 18:00", 3600)]
    with pytest.raises(InputError, match="cut short"):
        deliver(content[:-9], "nldas", name="cut.grb")


def test_sacs_stores_in_grib_2_do_not_pass_for_layers():
    moisture = {"discipline": 2, "parameterCategory": 0, "parameterNumber": 3}
    depths = {
        "typeOfFirstFixedSurface": 106,
        "scaleFactorOfFirstFixedSurface": 2,
        "scaledValueOfFirstFixedSurface": 0,
    }
    depths |= {
        "typeOfSecondFixedSurface": 106,
        "scaleFactorOfSecondFixedSurface": 2,
        "scaledValueOfSecondFixedSurface": 10,
    }
    evaporation = grib(
        2, 0.36, parameterCategory=1, parameterNumber=6, typeOfFirstFixedSurface=1, forecastTime=1
    )
    store = grib(2, 40, **moisture, typeOfFirstFixedSurface=105, level=1)
    delivery = deliver(evaporation + store, "nldas", name="nldas.t12z.20100701.sac.grb2f01")
    assert at(delivery) == pytest.approx({"latent_heat": 250.1})
    assert stamps(delivery, "latent_heat") == [("2010-07-01 19:00", 3600)]
    assert at(deliver(grib(2, 25, **moisture, **depths), "nldas", name="sac.grb2")) == {
        "soil_moisture_10cm": 0.25
    }


def test_a_real_granule_agrees_with_the_librarys_own_reading(real_data, tmp_path):
    path = shutil.copy(real_data / "native/nldas/NLDAS_FORA0125_H.A19790101.1300.020.nc", tmp_path / "g.nc")
    delivery = deliver(path, "nldas", role="forcing", sites=KANSAS)
    with netCDF4.Dataset(path) as dataset:
        cell = {name: float(dataset[name][0, 110, 241]) for name in ("Tair", "Wind_E", "Wind_N", "PSurf")}
    values = at(delivery)
    assert len(values) == 8
    assert (values["air_temperature"], values["pressure"]) == (cell["Tair"], cell["PSurf"])
    assert values["wind_speed"] == pytest.approx((cell["Wind_E"] ** 2 + cell["Wind_N"] ** 2) ** 0.5)
    assert stamps(delivery, "precipitation") == [("1979-01-01 13:00", 3600)]
    assert delivery.left_out == {"gulf": "in a water or masked cell"}


def test_a_real_grib_granule_agrees_with_eccodes_nearest_point(real_data):
    eccodes = pytest.importorskip("eccodes")
    path = real_data / "native/nldas/NLDAS_FORA0125_H.A20100603.0800.002.grb"
    with path.open("rb") as stream:
        (nearest,) = eccodes.codes_grib_find_nearest(eccodes.codes_grib_new_from_file(stream), *KANSAS["a"])
    delivery = deliver(path, "nldas", role="forcing", sites=KANSAS)
    assert at(delivery)["air_temperature"] == nearest.value
    assert len(at(delivery)) == 8
    assert stamps(delivery, "precipitation") == [("2010-06-03 08:00", 3600)]
    assert delivery.left_out == {"gulf": "in a water or masked cell"}


def test_real_subsets_and_replies(real_data):
    folder, corner = real_data / "native/nldas", {"a": (46.06, -121.19)}
    with netCDF4.Dataset(folder / "soilm_evap_201501.nc4") as dataset:
        layers, evaporated = dataset["SOILM"][0, :, 0, 0], dataset["EVP"][0, 0, 0]
    assert at(deliver(folder / "soilm_evap_201501.nc4", "nldas", sites=corner)) == pytest.approx(
        {
            "soil_moisture_10cm": layers[2] / 100,
            "soil_moisture_100cm": layers[1] / 1000,
            "latent_heat": evaporated * 2.501e6 / (31 * 86400),
        }
    )
    hourly = deliver(next(folder.glob("*.SUB.nc4")), "nldas", role="forcing", sites={"a": (41.06, -108.94)})
    assert at(hourly) == pytest.approx({"air_temperature": 263.51, "precipitation": 0})
    rod = stamps(deliver(folder / "APCPsfc-X241-Y110.txt", "nldas", sites=KANSAS), "precipitation")
    assert (len(rod), rod[0]) == (24, ("2019-05-28 00:00", 3600))
    web = next(folder.glob("g4.*"))
    with pytest.raises(InputError, match="average over an area"):
        deliver(web, "nldas")
    assert at(deliver(web, "nldas", site="a")) == pytest.approx({"shortwave_down": 7.84936619})


def test_the_land_mask_wins_over_a_vegetation_class_of_water():
    maps = {"NLDAS_mask": field(1, ""), "NLDAS_veg": field(0, ""), "NLDAS_soil": field(6, "")}
    delivery = deliver(netcdf({**AXES, **maps}), "nldas", role="parameters")
    values = dict(delivery.parameters.filter(site="a")["parameter", "value"].rows())
    assert (values["porosity"], values["rsmin"], delivery.left_out) == (0.439, None, {})
    assert "water as its vegetation class" in delivery.notes[0]
