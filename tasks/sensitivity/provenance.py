"""What an experiment's result depends on, and how much new data an emulator tolerates."""

from datetime import date, timedelta
from typing import Any

from ...warehouse import Snapshot
from ...warehouse.errors import InputError
from ...warehouse.pairing import DAY, observation_sources
from ...warehouse.parameters import parameters_version
from ...warehouse.results import METHODS, DataVersions, Provenance, StoredResult, fingerprint
from ...warehouse.variables import WEATHER
from . import design_files
from .command import command_version
from .experiment import ExperimentSetup
from .screening import targets_of

EMULATOR_TOLERANCE = 0.05
"""The share of its data that must be new or revised before an emulator is trained again."""

_CHANGED_SHARE = """select sum(n_added + n_revised + coalesce(n_withdrawn, 0)) filter (run_id > $run)
        / sum(n_added) filter (run_id <= $run)
    from changes where dataset = $dataset having bool_or(run_id > $run)"""


def provenance_of(snapshot: Snapshot, setup: ExperimentSetup) -> dict[str, Any]:
    project, keys = setup.project, setup.keys
    if setup.step_seconds > DAY:
        raise InputError("an experiment is scored by the day or finer, but the [benchmark] step is a month")
    provenance: dict[str, Any] = {
        "method": METHODS["emulator" if setup.kind == "emulator" else "sensitivity"],
        "settings": keys.model_dump(exclude_unset=True),
        "step_seconds": setup.step_seconds,
    }
    versions, variables = DataVersions(snapshot), [*setup.targets, "nitrogen"]
    observed = [name for name in variables if versions.of(project.observations, [name])] or variables[:1]
    reads = dict.fromkeys(project.observations, observed)
    clocks = snapshot.sql("select site, utc_offset_hours from sites order by site").rows()
    gauges = None
    if setup.kind != "emulator":
        gauges = [observation_sources(snapshot, project, variable) for variable in observed]
    provenance["sites"] = fingerprint([clocks, gauges])
    if setup.kind == "emulator":
        model = project.models[setup.model]
        reads = {setup.model: variables, model.forcing or "": list(WEATHER)}
        provenance["targets"] = targets_of(snapshot, setup)
        provenance["parameters"] = parameters_version(snapshot, model.parameters)
    elif setup.kind == "built-in":
        reads[project.models[setup.model].forcing or ""] = list(WEATHER)
    elif keys.command:
        provenance["outputs"] = command_version(setup)
    else:
        provenance["outputs"] = design_files.files_version(project.folder, design_files.output_files(setup))
    # Days after the scored period change nothing.
    last = min(keys.end or date.max, date.max - timedelta(days=2)) + timedelta(days=2)
    query = "select max(run_id) from changes where dataset = ? and variable in ? and first < ?::date"
    provenance["data"] = [[name, snapshot.sql(query, [name, v, last]).item()] for name, v in reads.items()]
    return provenance


def emulator_stands(snapshot: Snapshot, stored: StoredResult, wanted: Provenance) -> bool:
    earlier = dict(stored.provenance["data"])
    if list(earlier) != list(dict(wanted["data"])):
        return False
    shares = (snapshot.sql(_CHANGED_SHARE, {"dataset": d, "run": n or 0}).rows() for d, n in earlier.items())
    return all(share is not None and share < EMULATOR_TOLERANCE for rows in shares for (share,) in rows)
