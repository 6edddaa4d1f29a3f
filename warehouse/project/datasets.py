"""The sections that say where data comes from."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from ..errors import suggest
from ..variables import VARIABLES
from .providers import ProviderKeys
from .section import Section

FORMATS = (
    *("table", "scan", "uscrn", "ismn", "ameriflux", "fluxnet", "usgs", "usdm"),
    *("alma", "arm", "nldas", "netcdf"),
)
SERVICES = ("giovanni", "awdb", "uscrn", "arm-live", "usgs")
CHECKS = ("provider", "range", "frozen", "spike", "jump", "plateau", "clock", "sign", "future", "stuck")

_STEP = re.compile(r"([1-9]\d{0,4}) ?(s|min|h|d)")
_NETCDF = re.compile(r"\.(nc4?|cdf)(\.gz)?$|wrfout[^/]*$|\.LDAS(OUT|IN)_DOMAIN[^/]*$", re.IGNORECASE)
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400}


def _one_of(kind: str, known: tuple[str, ...]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in known:
            raise ValueError(f"unknown {kind} {name!r}; {suggest(name, known)}")
        return name

    return AfterValidator(check)


class TableKeys(Section):
    """How to read a table that is not laid out as landaudit expects."""

    columns: dict[str, str] = Field(default_factory=dict)
    """The file's own name for a column or variable, as in `{ latent_heat = "LE" }`."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out. `*` matches any text, but spares the headings that landaudit knows."""
    missing: tuple[float | str, ...] = ()
    """Further codes for a missing value, as in `[-99, "ERR"]`."""
    sheet: str | None = None
    """The sheet of a workbook. It is needed if several sheets hold a table."""


class Sites(TableKeys):
    path: str
    """The table of sites, or a GeoJSON file with one feature for each site."""
    basins: str | None = None
    """A GeoJSON file with the outlines of those of the table's sites that are basins."""


class Dataset(TableKeys, ProviderKeys):
    path: str | None = None
    """A file, a folder, or a pattern such as `probes/*.csv`."""
    format: Annotated[str, _one_of("format", FORMATS)] = "table"
    """The layout of the files. A `path` that names NetCDF files, or a `mapping`, makes it `netcdf`."""
    service: Annotated[str, _one_of("service", SERVICES)] | None = None
    """The web service to fetch from, in place of `path`."""
    exclude: tuple[str, ...] = ()
    """Files and folders to leave out, also within a zip, as in `["old", "*_raw.dat"]`."""

    def excludes(self, name: str) -> bool:
        """Whether `exclude` names a file or one of its folders. `name` is a path with `/`, also in a zip."""
        parts = PurePosixPath(name.lower()).parts
        stretches = ["/".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end)]
        patterns = [PurePosixPath(pattern.lower().replace("**/", "*")).as_posix() for pattern in self.exclude]
        return any(part == p or fnmatchcase(part, p) for p in patterns for part in stretches)

    @property
    def is_computed(self) -> bool:
        """Whether a later stage makes this dataset, as its `run` key asks."""
        return getattr(self, "run", None) is not None

    @model_validator(mode="before")
    @classmethod
    def _follows_the_suffix(cls, keys: Any) -> Any:
        is_netcdf = isinstance(keys, dict) and (keys.get("mapping") or _NETCDF.search(str(keys.get("path"))))
        return {"format": "netcdf"} | keys if is_netcdf else keys

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.path is not None) + (self.service is not None) + self.is_computed != 1:
            keys = "`path`, `service` or `run`" if hasattr(self, "run") else "`path` or `service`"
            raise ValueError(f"give exactly one of {keys}")
        return self


class Parameters(Dataset):
    pass


class Series(Dataset):
    site: str | None = None
    """The station of files that name none, or that name it in another way than the project does."""
    site_in_name: str | None = None
    """Where the station stands in a table's file name, as in `"{site}_*.csv"`."""
    units: dict[str, str] = Field(default_factory=dict)
    """The file's unit for a variable, as in `{ pressure = "hPa" }`. Rates become amounts, and evaporation
    becomes latent heat."""
    clock: Literal["utc", "local-standard"] | None = None
    """What times without an offset from UTC mean."""
    utc_offset_hours: float | None = Field(None, ge=-12, le=14)
    """The offset from UTC of this dataset's local times. Default: each site's own."""
    time_format: str | None = None
    """How times are spelled, as a strftime pattern such as `"%d/%m/%Y %H:%M"`. Default: told from the
    file."""
    step: str | None = None
    """The length of each value's interval, such as `"30min"`. `"1mo"` is a calendar month, and `"instant"`
    has no length. Default: told from the times."""
    depths: dict[str, Annotated[float, Field(ge=0, le=20)]] = Field(default_factory=dict)
    """Each sensor's depth in metres, if the file does not give it, as in `{ SWC_1_1_1 = 0.05 }`."""
    sensors: tuple[str, ...] = ()
    """The sensors to prefer where several measure the same thing."""
    gap_filled: bool | None = None
    """Whether to use values that the provider filled in. Default: only in a forcing."""
    checks: tuple[Annotated[str, _one_of("check", CHECKS)], ...] = CHECKS
    """The quality checks to make."""
    on_overlap: Literal["ask", "revise", "replace"] = "ask"
    """For a model: what to do when it is unclear whether new output revises the stored run or replaces it."""

    @property
    def is_monthly(self) -> bool:
        """Whether `step` says that each value covers a calendar month."""
        return self.step == "1mo"

    @property
    def step_seconds(self) -> int | None:
        """None if the times must tell it, as they must for months."""
        if self.step is None or self.is_monthly:
            return None
        match = _STEP.fullmatch(self.step)
        return int(match[1]) * _SECONDS[match[2]] if match else 0

    @field_validator("units")
    @classmethod
    def _are_of_variables(cls, units: dict[str, str]) -> dict[str, str]:
        for name in units.keys() - VARIABLES.keys():
            raise ValueError(f"unknown variable {name!r}; {suggest(name, VARIABLES)}")
        return units

    @field_validator("site_in_name")
    @classmethod
    def _marks_the_site(cls, pattern: str) -> str:
        if pattern.count("{site}") != 1 or pattern.count("*") > 3:
            raise ValueError('write {site} once, and * at most three times, as in "{site}_*.csv"')
        return pattern

    @field_validator("step")
    @classmethod
    def _is_a_step(cls, step: str) -> str:
        match = _STEP.fullmatch(step)
        is_length = match and int(match[1]) * _SECONDS[match[2]] <= 366 * 86_400
        if not is_length and step not in ("instant", "1mo"):
            raise ValueError('give a length of up to a year, such as "30min" or "1d", or "1mo" or "instant"')
        return step
