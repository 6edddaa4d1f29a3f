"""Run an outside model through the project file's `command`, once for each parameter set."""

import hashlib
import re
import subprocess
from pathlib import Path

import numpy as np

from ...warehouse.errors import InputError
from ...warehouse.results import fingerprint
from ..runtime import task
from .design_files import files_at, files_version, write_runs
from .experiment import ExperimentSetup

_PLACE = re.compile(r"\{([^{}]+)\}")


def command_version(setup: ExperimentSetup) -> str:
    """Changes with the command and with the files that `command_inputs` names."""
    folder, files = setup.project.folder, []
    for pattern in setup.keys.command_inputs:
        if not (found := files_at(setup, pattern, ("*",))):
            raise InputError(f"`command_inputs` names {pattern!r}, which matches no file")
        files += found
    return fingerprint([setup.keys.command, files_version(folder, files)])


def output_paths(
    setup: ExperimentSetup, names: list[str], runs: np.ndarray, first_run: int
) -> dict[int, Path]:
    """Where each run's output belongs. The folder is named for all that it depends on, so none is stale."""
    version = fingerprint([command_version(setup), names, hashlib.sha256(runs.tobytes()).hexdigest()])
    folder = setup.folder / f"runs-{version[:10]}"
    return {run: folder / f"run-{run:06}.csv" for run in range(first_run, first_run + len(runs))}


@task
def run_command(
    setup: ExperimentSetup, names: list[str], values: np.ndarray, run: int, output: Path
) -> str | None:
    """Make `output`, or say why the run failed. It appears only when whole, so a rerun can trust it."""
    work = output.parent / "work"
    work.mkdir(parents=True, exist_ok=True)
    partial, parameters, log = (work / f"{output.stem}{end}" for end in (".csv", "-parameters.csv", ".log"))
    partial.unlink(missing_ok=True)
    write_runs(parameters, names, values[None], run)
    places = dict(zip(names, map(repr, values.tolist()), strict=True))
    places |= {"run": str(run), "parameters": str(parameters), "output": str(partial)}
    arguments = [_PLACE.sub(lambda m: places.get(m[1], m[0]), word) for word in setup.keys.command or ()]
    try:
        with log.open("wb") as stream:
            status = subprocess.run(
                arguments,
                cwd=setup.project.folder,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                timeout=setup.keys.timeout_seconds,
                check=False,
            ).returncode
    except subprocess.TimeoutExpired:
        return f"the command took more than {setup.keys.timeout_seconds:g} s; see {log}"
    except OSError as error:
        raise InputError(f"the command {arguments[0]!r} cannot be started: {error.strerror}") from None
    if status:
        return f"the command ended with status {status}; see {log}"
    if not partial.exists():
        return f"the command wrote nothing to {{output}}; see {log}"
    partial.replace(output)
    parameters.unlink(missing_ok=True)
    log.unlink(missing_ok=True)
    return None
