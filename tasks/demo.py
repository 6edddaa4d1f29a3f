"""Write the twin experiment as an ordinary project."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl

from ..lib.twin import VERSIONS, Arrays, Twin, generate
from ..warehouse.project import PROJECT_FILE
from .demo_grid import write_grids

HEADING = "# landaudit's demo: a twin experiment. Every station and value here is synthetic."

_START = f"""{HEADING}
synthetic = true

[benchmark]
step = "1d"
baseline = "baseline"

[sites]
path = "sites.csv"

[observations.stations]
path = "observations.parquet"

[satellite.retrieval]
path = "satellite.parquet"
"""


def write_demo(
    folder: Path,
    seed: int = 0,
    n_sites: int = 30,
    n_years: int = 5,
    versions: Collection[str] = VERSIONS,
    *,
    with_drought: bool = False,
) -> Twin:
    """Write the project with the baseline and `versions`, and return the world behind it.

    `with_drought` plants a drought, and adds two gridded versions that differ in one region.
    """
    twin = generate(seed, n_sites, n_years, with_drought=with_drought)
    names = np.array([f"TWIN-{number:02}" for number in range(1, n_sites + 1)])
    chosen = {name: version for name, version in VERSIONS.items() if name == "baseline" or name in versions}
    folder.mkdir(parents=True, exist_ok=True)

    def write_series(file: str, series: Arrays) -> None:
        keys = {"site": np.repeat(names, len(twin.days)), "date": np.tile(twin.days, n_sites)}
        values = {name: np.round(values.ravel(), 5) for name, values in series.items()}
        rows = pl.DataFrame(keys | values, nan_to_null=True)
        rows.drop_nulls(next(iter(series))).write_parquet(folder / file)

    labels = [f"Synthetic station {number}" for number in range(1, n_sites + 1)]
    pl.DataFrame({"site": names, "name": labels, **twin.sites}).write_csv(
        folder / "sites.csv", float_precision=4
    )
    write_series("observations.parquet", twin.observed)
    write_series("satellite.parquet", twin.satellite)
    sections = [_START]
    for name in dict.fromkeys(version.forcing for version in chosen.values()):
        write_series(f"{name}.parquet", twin.forcing[name])
        sections.append(f'[forcing.{name}]\npath = "{name}.parquet"\n')
    for name in dict.fromkeys(version.parameters for version in chosen.values()):
        columns = dict(twin.parameters[name])
        columns |= {f"greenness_{m:02}": values for m, values in enumerate(columns.pop("greenness").T, 1)}
        pl.DataFrame({"site": names, **columns}).write_csv(folder / f"{name}.csv", float_precision=4)
        sections.append(f'[parameters.{name}]\npath = "{name}.csv"\n')
    for name, version in chosen.items():
        write_series(f"{name}.parquet", twin.simulated[name])
        sections.append(
            f'[models.{name}]  # planted: {version.planted}\npath = "{name}.parquet"\n'
            f'forcing = "{version.forcing}"\nparameters = "{version.parameters}"\n'
            f'structure = "{version.structure}"\n'
        )
    if with_drought:
        sections.append(write_grids(folder, twin))
    (folder / PROJECT_FILE).write_text("\n".join(sections), encoding="utf-8")
    return twin
