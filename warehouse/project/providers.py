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
    """Take only these from NetCDF, GRIB and Giovanni. Default: all that are recognised."""

    mapping: Model | None = None
    """Ready names, layers and time convention for `format = "netcdf"`. Default: told from each file."""
    totals: Literal["daily", "twice-daily", "running", "none"] | None = None
    """Whether a NetCDF file's amounts are totals since midnight, since the run began, or each step's own."""
    select: dict[str, int | float | str] = Field(default_factory=dict)
    """The member or tile to take along a further dimension: its label, or else its number from 1."""
    coordinates: str | None = None
    """A NetCDF file with the latitudes and longitudes of a grid whose own files have none."""
    stamp: Literal["start", "middle", "end", "instant"] | None = None
    """Where in its interval a NetCDF time lies."""
    layer_bottoms_cm: tuple[Annotated[float, Field(gt=0, le=10_000)], ...] | None = Field(None, min_length=1)
    """Lower edge of each soil layer, from the surface down."""
    max_distance_km: float = Field(1, gt=0, le=500)
    """How far a site may lie from a file's unnamed point."""

    base_url: Address | None = None
    login_url: Address | None = None
    """Of Earthdata Login, for renewing a token."""
    product: Literal["forcing", "noah", "mosaic", "vic"] | None = None
    """The NLDAS-2 collection that Giovanni serves."""
    stations: tuple[str, ...] = ()
    """AWDB triplets or USCRN station names. For Giovanni, the sites to fetch; default: all."""
    datastreams: tuple[str, ...] = ()
    start: date | None = None
    end: date | None = None
    """The last day to fetch. Default: today."""
    revisit_days: int = Field(30, ge=0, le=36_500)
    """How much of what is held a service reads again, for revisions."""
    retries: int = Field(4, ge=0, le=10)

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
