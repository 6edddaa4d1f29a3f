"""The dataset keys that gridded formats and services need."""

from datetime import date
from ipaddress import ip_address
from itertools import pairwise
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from ..errors import suggest
from ..variables import VARIABLES
from .section import Section


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _safe_address(address: str) -> str:
    parts = urlsplit(address)
    if not parts.hostname or parts.scheme not in ("http", "https") or parts.port == 0:
        raise ValueError("give an address that starts with https://")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ValueError("use https://; plain http is for this machine only")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("give the address alone; credentials come from the environment")
    return address.rstrip("/")


Address = Annotated[str, AfterValidator(_safe_address)]
Model = Literal[
    "era5", "era5-land", "clm", "wrf", "hrldas", "nwm", "cable", "colm", "lis", "nldas-3", "gldas"
]


class ProviderKeys(Section):
    variables: tuple[str, ...] | None = Field(None, min_length=1)
    """The variables to store. A table's other columns are then left out. Default: those that are
    recognised."""

    mapping: Model | None = None
    """The model that wrote the NetCDF files. Default: told from each file."""
    totals: Literal["daily", "twice-daily", "running", "none"] | None = None
    """When the running totals of a NetCDF file begin anew. `running` is never or at a restart, and `none`
    says that the amounts are not totals."""
    select: dict[str, int | float | str] = Field(default_factory=dict)
    """The ensemble member or tile to take, by its label or else its number from 1, as in `{ member = 3 }`."""
    coordinates: str | None = None
    """A NetCDF file with the latitudes and longitudes of a grid whose own files have none."""
    stamp: Literal["start", "middle", "end", "instant"] | None = None
    """Where in its interval a time lies. Default: the end in a table, and what a NetCDF file says."""
    layer_bottoms_cm: tuple[Annotated[float, Field(gt=0, le=10_000)], ...] | None = Field(None, min_length=1)
    """The lower edge of each soil layer, from the surface down. Default: told from the file."""
    max_distance_km: float = Field(1, gt=0, le=500)
    """How far a station may lie from a NetCDF file's point that has no name."""

    base_url: Address | None = None
    """The service's address. It must begin with `https`, unless it is on your own machine. Default: the
    provider's."""
    login_url: Address | None = None
    """The address at which an Earthdata token is renewed. Default: Earthdata Login."""
    product: Literal["forcing", "noah", "mosaic", "vic"] | None = None
    """The NLDAS-2 collection to fetch from Giovanni."""
    stations: tuple[str, ...] = ()
    """The stations to fetch, by the service's names. For Giovanni they are the project's sites, and without
    this key all are fetched."""
    datastreams: tuple[str, ...] = ()
    """The ARM datastreams to fetch."""
    start: date | None = None
    """The first day to fetch, in UTC. Write it as `2011-12-31`, without quotes."""
    end: date | None = None
    """The last day to fetch. Default: today."""
    revisit_days: int = Field(30, ge=0, le=36_500)
    """How many of the newest stored days are fetched again, in case the provider has revised them."""
    retries: int = Field(4, ge=0, le=10)
    """How many more attempts are made after a failure of the service that may pass."""

    @field_validator("variables", mode="before")
    @classmethod
    def _is_a_list(cls, variables: Any) -> Any:
        if isinstance(variables, dict):
            raise ValueError("this lists the variables to take; give the file's names for them in `columns`")
        return variables

    @field_validator("variables")
    @classmethod
    def _are_known(cls, variables: tuple[str, ...]) -> tuple[str, ...]:
        for name in variables:
            if name not in VARIABLES:
                raise ValueError(f"unknown variable {name!r}; {suggest(name, VARIABLES)}")
        return variables

    @field_validator("layer_bottoms_cm")
    @classmethod
    def _go_down(cls, bottoms: tuple[float, ...]) -> tuple[float, ...]:
        if any(upper >= lower for upper, lower in pairwise(bottoms)):
            raise ValueError("give each layer's lower edge, from the top down, such as [10, 40, 100, 200]")
        return bottoms

    @model_validator(mode="after")
    def _suits_its_service(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError("`start` comes after `end`")
        service = getattr(self, "service", None)
        if not hasattr(self, "clock"):  # a parameter set
            if service not in (None, "giovanni"):
                raise ValueError(f"the service {service!r} has no parameters")
            return self
        needs = {
            "giovanni": "product",
            "awdb": "stations",
            "uscrn": "stations",
            "usgs": "stations",
            "arm-live": "datastreams",
        }
        for key in (needs[service], "start") if service in needs else ():
            if not getattr(self, key):
                raise ValueError(f"the service {service!r} needs `{key}`")
        return self
