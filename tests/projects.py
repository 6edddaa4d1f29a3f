"""Build and run projects in tests, without a Prefect server."""

import shutil
import subprocess
import sys
from pathlib import Path

from landaudit.flows.pipeline import stage_named
from landaudit.flows.run import execute
from landaudit.warehouse.project import load_project


def run_stages(folder, *stages, retrain=False):
    """Run the named stages in this process, and return the `Run` with its `problems`.

    `monitor` brings `alerts` with it, as in every command.
    """
    if "monitor" in stages and "alerts" not in stages:
        stages += ("alerts",)
    return execute(load_project(folder), "test", [stage_named(name) for name in stages], retrain=retrain)


def copy_study(real_data, name, folder):
    """A writable copy of one of the real projects."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in (real_data / "studies" / name).iterdir():
        shutil.copyfile(file, folder / file.name)
    return folder


def landaudit(*arguments, **options):
    """Run the installed command as a user would."""
    command = [Path(sys.executable).with_name("landaudit"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False, **options)
