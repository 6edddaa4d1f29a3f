"""The `[verdicts]` and `[alerts]` sections."""

from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, field_validator

from .section import Section

Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Days = Annotated[float, Field(gt=0, le=36_500, strict=True)]


class Verdicts(Section):
    significance: float = Field(0.05, gt=0, le=0.5)
    """The chance of any false finding in a comparison, over all its metrics and targets."""
    margin_nats: Margin = 0.01
    margin_bins: Margin = 0.2
    """For bias and unbiased RMSE, in the target's bin widths."""
    margin_correlation: Margin = 0.01
    margin_unusable: Margin = 0.01
    """For output that is missing or impossible, as a share of the observed steps in a version's own span."""
    margin_impossible: Margin = 0.001
    min_days: int = Field(90, ge=1)
    min_units: int = Field(4, ge=2)


class Alerts(Section):
    notify: tuple[SecretStr, ...] = ()
    """Apprise addresses. `${NAME}` in one is filled in from the environment."""
    notify_cleared: bool = False
    loss_nats: Margin = 0.03
    loss_rmse: Margin = 0.05
    """A smaller loss of information, or a smaller fractional rise of RMSE, raises nothing."""
    loss_months: int = Field(3, ge=2, le=24)
    """Nor does one that has lasted fewer months."""
    stale_days: Days | None = None
    """The age at which any feed is stale. Default: live feeds only, each by its own rhythm."""
    feeds: dict[str, Literal[False] | Days] = Field(default_factory=dict)
    """`stale_days` by "dataset", "dataset, site" or "dataset, variable"; false for one that has ended."""

    @field_validator("notify", mode="before")
    @classmethod
    def _one_or_many(cls, addresses: Any) -> Any:
        return [addresses] if isinstance(addresses, str) else addresses

    def __getstate__(self) -> dict[Any, Any]:
        """Addresses may hold tokens, so a copy that is sent to a worker has none."""
        return super().__getstate__() | {"__dict__": vars(self) | {"notify": ()}}
