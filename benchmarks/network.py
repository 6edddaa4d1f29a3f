"""A synthetic hourly network: the twin experiment's days spread over hours, one Parquet file a dataset."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from landaudit.lib.twin import generate

VERSIONS = ("baseline", "improved", "worse-structure", "degrades")
TARGETS = ("latent_heat", "soil_moisture_10cm", "soil_moisture_100cm")
_PARQUET = {
    "compression": "zstd",
    "use_dictionary": ["site"],
    "column_encoding": {"time": "DELTA_BINARY_PACKED"},
}


def write_network(folder: Path, n_sites: int, n_years: int, seed: int) -> dict[Path, pl.DataFrame]:
    """Half of the sites are towers, and half soil stations. Returns the last day's files, unwritten."""
    twin, rng = generate(seed, n_sites, n_years), np.random.default_rng(seed)
    names = np.array([f"S{number:04}" for number in range(n_sites)])
    hours = twin.days[0] + np.arange(24 * len(twin.days)).astype("timedelta64[h]")
    times = pl.Series("time", (hours + 1).astype("datetime64[us]")).dt.replace_time_zone("UTC")
    pl.DataFrame({"site": names, **twin.sites}).write_csv(folder / "sites.csv")
    table = dict(twin.parameters["survey"])
    table |= {f"greenness_{month:02}": values for month, values in enumerate(table.pop("greenness").T, 1)}
    pl.DataFrame({"site": names, **table}).write_csv(folder / "parameters.csv")
    (folder / "landaudit.toml").write_text(
        'synthetic = true\n[benchmark]\nstep = "1h"\n[sites]\npath = "sites.csv"\n'
        '[observations.stations]\npath = "observations"\n'
        '[forcing.weather]\npath = "weather"\n'
        '[parameters.survey]\npath = "parameters.csv"\n'
        + "".join(
            f'[models.{v}]\npath = "{v}"\nforcing = "weather"\nparameters = "survey"\n' for v in VERSIONS
        )
    )
    writers: dict[str, pq.ParquetWriter] = {}
    later: dict[str, list[pl.DataFrame]] = {}
    with ExitStack() as stack:
        for site, name in enumerate(names):
            for dataset, columns in _station(twin, site, rng).items():
                digits = {key: 1 if (values > 10).any() else 4 for key, values in columns.items()}
                rounded = {
                    key: values.round(digits[key]).astype(np.float32) for key, values in columns.items()
                }
                rows = pl.DataFrame({"site": name, "time": times, **rounded}, nan_to_null=True)
                archive = rows.head(-24).to_arrow()
                if dataset not in writers:
                    (folder / dataset).mkdir()
                    writer = pq.ParquetWriter(
                        folder / dataset / "archive.parquet", archive.schema, **_PARQUET
                    )
                    writers[dataset] = stack.enter_context(writer)
                writers[dataset].write_table(archive)
                later.setdefault(dataset, []).append(rows[np.arange(len(rows) - 24, len(rows))])
    return {folder / dataset / "latest.parquet": pl.concat(days) for dataset, days in later.items()}


def _station(twin, site: int, rng: np.random.Generator) -> dict[str, dict[str, np.ndarray]]:
    hours = np.arange(24 * len(twin.days))
    solar = hours + 0.5 + twin.sites["longitude"][site] / 15
    sun = np.maximum(-np.cos(2 * np.pi * solar / 24), 0) * np.pi
    weather = {key: np.repeat(values[site], 24) for key, values in twin.forcing["weather"].items()}
    series = {
        "weather": weather
        | {
            "precipitation": weather["precipitation"] / 4 * (rng.random(len(hours)) < 1 / 6),
            "shortwave_down": np.minimum(weather["shortwave_down"] * sun, 1200),
            "air_temperature": weather["air_temperature"] + 3 * (sun - 1),
            "longwave_down": 4.5e-8 * weather["air_temperature"] ** 4 + rng.normal(0, 10, len(hours)),
            "wind_speed": rng.gamma(3, 1, len(hours)),
            "pressure": rng.normal(98_000, 300, len(hours)),
        }
    }
    for dataset, daily in {
        "observations": twin.observed,
        **{v: twin.simulated[v] for v in VERSIONS},
    }.items():
        top = np.interp(hours / 24, np.arange(len(twin.days)), daily["soil_moisture_10cm"][site])
        deep = pl.Series(top, nan_to_null=True).ewm_mean(half_life=24 * 20).to_numpy()
        flux = np.repeat(daily["latent_heat"][site], 24) * sun + rng.normal(0, 5, len(hours))
        soil = {"soil_moisture_10cm": top, "soil_moisture_100cm": deep}
        measured = {"latent_heat": flux} if site % 2 == 0 else soil
        unmeasured = dict.fromkeys(TARGETS, hours * np.nan)
        series[dataset] = unmeasured | (
            measured if dataset == "observations" else {"latent_heat": flux, **soil}
        )
    return series
