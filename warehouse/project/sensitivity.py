"""The `[sensitivity.NAME]` sections."""

from collections.abc import Mapping
from datetime import date
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ..errors import UsageError, suggest
from ..variables import possible_targets
from .datasets import TableKeys
from .models import Model

Kind = Literal["built-in", "outside", "emulator"]
Names = tuple[str, ...]


class Experiment(TableKeys):
    model: str | None = None
    """The version to screen. For an outside model with `outputs` or `command`, it is any label."""
    kind: Kind | None = None
    """What is screened. Default: `built-in` for a version of the built-in model, and otherwise `outside`."""
    enabled: bool = True
    """`false` turns the experiment off."""
    targets: Names | None = Field(default=None, min_length=1)
    """The variables to screen. Default: all in the output; for the built-in model and an emulator, the
    observed ones if there are any."""

    parameters: dict[str, tuple[float, float] | Literal["typical"]] = Field(default_factory=dict)
    """Each parameter's range, as `name = [lowest, highest]`. The built-in model also takes `"typical"` for a
    range, or a list of names."""
    ordered: tuple[Names, ...] = ()
    """Lists of parameters that must keep their order, from the smallest to the largest."""
    sum_to_one: tuple[Names, ...] = ()
    """Lists of parameters that must add up to 1."""
    multipliers: dict[str, Names] = Field(default_factory=dict)
    """Sets of parameters to test for one shared multiplier, as `name = [members]`."""

    trajectories: int = Field(default=40, ge=2, le=10_000)
    """The number of trajectories. Each is a series of runs that moves every parameter once."""
    levels: int = Field(default=100, ge=2, le=10_000, multiple_of=2)
    """The number of values within each range. A move spans half of them, which is 50/99 of the range for
    100."""
    starts: Literal["random", "latin-hypercube"] = "random"
    """How each trajectory's first values are drawn. `random` is SALib's sampler."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The start of the random numbers."""

    sites: Names | None = Field(default=None, min_length=1)
    """The sites at which the runs are scored. Default: all."""
    ungauged: Names = ()
    """The sites whose observations are ignored."""
    outlet: str | None = None
    """The gauge whose high and low days are used at every site."""
    likelihood_sites: Names | None = None
    """Where to compute the likelihood, which is the slowest metric. `[]` means nowhere. Default: the outlet,
    or else the longest record."""
    spin_up_years: float = Field(default=0, ge=0, le=1000)
    """The years after a site's first output that are not scored."""
    start: date | None = None
    """The first day that is scored. Default: the record's first."""
    end: date | None = None
    """The last day that is scored. Later data then causes no new computation. Default: the record's last."""

    top_percent: int = Field(default=10, ge=1, le=100)
    """The share of the parameters to select, in percent. An emulator takes 100 unless you set this."""
    resamples: int = Field(default=1000, ge=20, le=100_000)
    """The number of bootstrap samples behind each interval."""
    sobol_samples: int | None = Field(default=None, ge=0, le=65_536)
    """The base samples for Sobol indices of the selected parameters: 0, or a power of two from 16. Default:
    128, or 0 with `command`."""
    least_skill: float = Field(default=0.5, le=1)
    """The R² that an emulator needs."""

    outputs: str | None = None
    """The file, folder or pattern with an outside model's output. Default: `sensitivity/NAME/outputs`."""
    units: dict[str, str] = Field(default_factory=dict)
    """The units in an outside model's output, as for a dataset."""
    clock: Literal["utc", "local-standard"] | None = None
    """What times without an offset from UTC mean in that output."""
    time_format: str | None = None
    """How times are spelled in that output, as a strftime pattern."""
    command: Names | None = Field(default=None, min_length=1)
    """The program and arguments that run an outside model once."""
    command_inputs: Names = ()
    """The files and folders that the command reads. A change to them runs everything again."""
    timeout_seconds: float | None = Field(default=None, gt=0)
    """The time after which one run of the command counts as failed. Default: no limit."""

    def kind_in(self, models: Mapping[str, Model]) -> Kind:
        """Which of the three kinds of model is screened. Raises `UsageError` if `model` does not fit it."""
        if self.outputs or self.command or self.model is None:
            return "outside"
        if self.model not in models:
            raise UsageError(f"no [models] section is named {self.model!r}; {suggest(self.model, models)}")
        is_built_in = models[self.model].run is not None
        if self.kind == "built-in" and not is_built_in:
            raise UsageError(f'{self.model!r} is not the built-in model: it has no run = "sac-sma"')
        return self.kind or ("built-in" if is_built_in else "outside")

    @field_validator("parameters", mode="before")
    @classmethod
    def _are_ranges(cls, parameters: object) -> object:
        if isinstance(parameters, list) and all(isinstance(name, str) for name in parameters):
            return dict.fromkeys(parameters, "typical")
        for name, bounds in parameters.items() if isinstance(parameters, dict) else ():
            is_pair = (
                isinstance(bounds, list | tuple) and [type(b) in (int, float) for b in bounds] == [True] * 2
            )
            if not is_pair and bounds != "typical":
                raise ValueError(f'{name} needs [lowest, highest] or "typical", not {bounds!r}')
            if is_pair and not bounds[0] < bounds[1]:
                raise ValueError(
                    f"the bounds of {name} are inverted or equal: {bounds}; write [lowest, highest]"
                )
            if name == "run":
                raise ValueError("`run` numbers the rows of the design, so no parameter can have that name")
        return parameters

    @field_validator("targets")
    @classmethod
    def _known_targets(cls, targets: Names) -> Names:
        for target in targets:
            if target not in (known := possible_targets()):
                raise ValueError(f"unknown target {target!r}; {suggest(target, known)}")
        return tuple(dict.fromkeys(targets))

    @field_validator("sobol_samples")
    @classmethod
    def _is_a_power_of_two(cls, samples: int) -> int:
        if samples & (samples - 1) or 0 < samples < 16:
            raise ValueError("must be 0, or a power of two from 16 up")
        return samples

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.outputs and self.command:
            raise ValueError("give `outputs` for runs that you make yourself or `command`, not both")
        if self.kind in ("built-in", "emulator") and (self.model is None or self.outputs or self.command):
            raise ValueError(f"the {self.kind} kind needs `model`, and takes no `outputs` or `command`")
        if self.kind == "emulator" and (self.parameters or self.ordered or self.sum_to_one):
            raise ValueError("an emulator is screened over its version's own parameters, within their range")
        if self.start and self.end and self.start > self.end:
            raise ValueError("`start` must not come after `end`")
        if self.outlet in self.ungauged:
            raise ValueError(
                "the `outlet` gives every location its high and low days, so it cannot be ungauged"
            )
        if self.sites and self.outlet and self.outlet not in self.sites:
            raise ValueError("the `outlet` must be one of `sites`")
        return self
