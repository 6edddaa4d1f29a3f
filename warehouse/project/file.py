"""Read `landaudit.toml` and check that its sections agree."""

import re
import tomllib
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, ValidationError, field_validator, model_validator

from ..errors import UsageError, suggest
from ..variables import VARIABLES, Variable, in_force
from .benchmark import Benchmark
from .conditionals import Conditionals, Satellite
from .datasets import Parameters, Series, Sites
from .drought import Drought, Map
from .models import Model
from .monitoring import Alerts, Verdicts
from .schedules import Schedules
from .section import Section
from .sensitivity import Experiment
from .variables import VariableKeys

PROJECT_FILE = "landaudit.toml"
_WAREHOUSE = "warehouse"
_S3 = re.compile(r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[\w=+-][\w.=+ -]*)*")


class Project(Section):
    warehouse: str = _WAREHOUSE
    """Where the data and results are stored: a folder, or `s3://bucket/prefix`. A folder's path may not hold
    `[`, `]` or `|`."""
    dask: str | None = Field(None, pattern=r"^(tcp|tls)://\S+:\d+$")
    """The address of a Dask scheduler, such as `tcp://host:8786`. Default: work on this machine."""
    retention_days: int = Field(180, ge=1, le=36_500)
    """For how many days the state that a run left can still be read, with `landaudit sql --run`."""
    synthetic: bool = False
    """Whether to label every result as coming from synthetic data."""
    benchmark: Benchmark = Field(default_factory=Benchmark)
    variables: dict[str, VariableKeys] = Field(default_factory=dict)
    sites: Sites | None = None
    observations: dict[str, Series] = Field(default_factory=dict)
    forcing: dict[str, Series] = Field(default_factory=dict)
    parameters: dict[str, Parameters] = Field(default_factory=dict)
    models: dict[str, Model] = Field(default_factory=dict)
    satellite: dict[str, Satellite] = Field(default_factory=dict)
    sensitivity: dict[str, Experiment] = Field(default_factory=dict)
    conditionals: Conditionals = Field(default_factory=Conditionals)
    drought: Drought | None = None
    map: Map | None = None
    verdicts: Verdicts = Field(default_factory=Verdicts)
    alerts: Alerts = Field(default_factory=Alerts)
    schedules: Schedules = Field(default_factory=Schedules)

    _folder: Path = PrivateAttr()

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def warehouse_folder(self) -> Path:
        """The warehouse on disk. One on S3 keeps only scratch files here."""
        return self.folder / Path(_WAREHOUSE if "://" in self.warehouse else self.warehouse).expanduser()

    @property
    def warehouse_location(self) -> str:
        return self.warehouse if "://" in self.warehouse else str(self.warehouse_folder)

    @property
    def series(self) -> dict[str, Series]:
        """Every series dataset by name, whatever its role."""
        return {**self.observations, **self.forcing, **self.models, **self.satellite}

    @property
    def baseline(self) -> str | None:
        """The version that others are compared with: the one named, else the first in the file."""
        return self.benchmark.baseline or next(iter(self.models), None)

    def benchmark_forcing(self, model: str) -> str:
        """The forcing that regressions learn from, or "" if there is none. Months are too few for them."""
        return "" if self.benchmark.step == "1mo" else self.models[model].forcing or ""

    def variables_in_force(self) -> AbstractContextManager[None]:
        """Whatever works on this project does so within this block, where `VARIABLES` has its own."""
        return in_force(_as_variables(self.variables))

    @model_validator(mode="wrap")
    @classmethod
    def _knows_its_variables(cls, keys: Any, validate: Any) -> Any:
        """The other sections may name the project's own variables, so those are read first."""
        if not isinstance(keys, dict):
            return validate(keys)
        with in_force(_as_variables(_OwnVariables(variables=keys.get("variables", {})).variables)):
            project = validate(keys)
            _require_known_targets(project)
        return project

    @field_validator("warehouse")
    @classmethod
    def _is_a_place(cls, location: str) -> str:
        if "://" not in location and not location.lower().startswith("s3:"):
            return location
        if not _S3.fullmatch(location := location.rstrip("/")):
            raise ValueError(
                "give a folder, or s3://bucket/prefix with letters, digits and . _ - / in the prefix. "
                "Credentials and the server's address go in the AWS_* environment variables"
            )
        return location

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = Counter([*self.observations, *self.forcing, *self.models, *self.satellite])
        for name, count in names.items():
            if count > 1:
                raise ValueError(f"{count} datasets are named {name!r}; each needs its own name")
        for name in [*names, *self.parameters, *self.sensitivity]:
            if not (name.strip() and name.isprintable() and len(name.encode()) <= 64):
                raise ValueError(f"the name {name[:80]!r} must be printable text of 1 to 64 bytes")
        _require("benchmark.baseline", self.benchmark.baseline, self.models, "models")
        for name, model in self.models.items():
            _require(f"models.{name}.forcing", model.forcing, self.forcing, "forcing")
            _require(f"models.{name}.parameters", model.parameters, self.parameters, "parameters")
        for name, experiment in self.sensitivity.items():
            try:
                experiment.kind_in(self.models)
            except UsageError as error:
                raise ValueError(f"sensitivity.{name}: {error}") from None
        return self

    @model_validator(mode="after")
    def _map_agrees(self) -> Self:
        if self.map:
            _require("map.baseline", self.map.baseline, self.models, "models")
            for name in self.map.versions or ():
                _require("map.versions", name, self.models, "models")
        return self


class _OwnVariables(Section):
    variables: dict[str, VariableKeys]


def _as_variables(sections: Mapping[str, VariableKeys]) -> list[Variable]:
    variables = []
    for name, keys in sections.items():
        try:
            variables.append(keys.as_variable(name))
        except ValueError as error:
            raise ValueError(f"variables.{name[:60]}: {error}") from None
    return variables


def _require_known_targets(project: Project) -> None:
    for key, section in (("drought", project.drought), ("map", project.map)):
        for name in (section.targets or ()) if section else ():
            if name not in VARIABLES:
                raise ValueError(f"{key}.targets: unknown variable {name!r}; {suggest(name, VARIABLES)}")


def _require(key: str, name: str | None, known: Collection[str], section: str) -> None:
    if name is not None and name not in known:
        raise ValueError(f"{key}: no [{section}] section is named {name!r}; {suggest(name, known)}")


def load_project(folder: str | Path) -> Project:
    """Read the project in `folder`, or raise a `UsageError` that names the key at fault."""
    path = Path(folder).resolve() / PROJECT_FILE
    if not path.is_file():
        raise UsageError(f"{path}: no project here. Make one with `landaudit init`, or pass --project DIR.")
    try:
        project = Project.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError, OSError) as error:
        raise UsageError(f"{path}: {error}") from None
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            where = ".".join(map(str, fault["loc"]))
            cause = fault["msg"].removeprefix("Value error, ")
            if _has_unquoted_dot(fault["loc"], fault["input"]):
                cause = 'a name with a dot needs quotes, as in [models."noah-2.8"]'
            lines.append(": ".join(filter(None, [str(path), where, cause])))
        raise UsageError("\n".join(lines)) from None
    project._folder = path.parent
    return project


def _has_unquoted_dot(location: tuple[int | str, ...], section: object) -> bool:
    """TOML reads [models.noah-2.8] as a section `8` inside `noah-2`."""
    return (
        len(location) == 2
        and isinstance(section, dict)
        and any(key[:1].isdigit() and isinstance(inner, dict) for key, inner in section.items())
    )
