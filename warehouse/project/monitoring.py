"""The `[verdicts]` and `[alerts]` sections."""

from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, field_validator

from .section import Section

Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Days = Annotated[float, Field(gt=0, le=36_500, strict=True)]


class Verdicts(Section):
    significance: float = Field(0.05, gt=0, le=0.5)
    """The accepted chance of any false finding in a comparison, over all its tests and targets."""
    margin_nats: Margin = 0.01
    """A smaller change in information does not count."""
    margin_bins: Margin = 0.2
    """A smaller change in bias, unbiased RMSE or RMSE does not count. It is in widths of the target's bin."""
    margin_correlation: Margin = 0.01
    """A smaller change in anomaly correlation does not count."""
    margin_unusable: Margin = 0.01
    """A version is worse if its share of missing or impossible output passes the other's by this much."""
    margin_impossible: Margin = 0.001
    """The same for impossible output alone."""
    min_days: int = Field(90, ge=1)
    """The fewest shared days that give a verdict."""
    min_units: int = Field(4, ge=2)
    """The fewest independent stations, years or two-month periods that give a verdict."""


class Alerts(Section):
    notify: tuple[SecretStr, ...] = ()
    """The Apprise addresses that alerts are sent to. `${NAME}` in one is filled in from the environment."""
    notify_cleared: bool = False
    """Whether to send a message when an alert clears, too."""
    loss_nats: Margin = 0.03
    """The smallest loss of information that is worth an alert."""
    loss_rmse: Margin = 0.05
    """The smallest rise of the root-mean-square error that is worth an alert, as a fraction."""
    loss_months: int = Field(3, ge=2, le=24)
    """How long a loss must have lasted."""
    stale_days: Days | None = None
    """One age limit for the newest value of every dataset. Default: each live feed gets a limit from its own
    rhythm."""
    feeds: dict[str, Literal[False] | Days] = Field(default_factory=dict)
    """Age limits in days by `"dataset"`, `"dataset, site"` or `"dataset, variable"`. `false` means that it
    has ended."""

    @field_validator("notify", mode="before")
    @classmethod
    def _one_or_many(cls, addresses: Any) -> Any:
        return [addresses] if isinstance(addresses, str) else addresses

    def __getstate__(self) -> dict[Any, Any]:
        """Addresses may hold tokens, so a copy that is sent to a worker has none."""
        return super().__getstate__() | {"__dict__": vars(self) | {"notify": ()}}
