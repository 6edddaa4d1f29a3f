"""`landaudit` as the manual's blocks find it: the real command, but one that ends, and stays on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

REAL = [sys.executable, "-m", "landaudit.cli"]
IS_LONG = "MANUAL_LONG" in os.environ


def parse(arguments):
    """The options of a command line, which is checked but not carried out."""
    import typer

    from landaudit.cli.app import app

    command, rest = typer.main.get_command(app), list(arguments)
    while rest and rest[0] in getattr(command, "commands", ()):
        command = command.commands[rest.pop(0)]
    return command.make_context("landaudit", rest).params


def reaches_out(folder):
    """Whether a run would call a provider, a cluster or an object store."""
    from landaudit.warehouse.project import load_project

    project = load_project(folder)
    sections = [*project.series.values(), *project.parameters.values()]
    is_remote = project.dask or "://" in project.warehouse or project.alerts.notify
    return is_remote or any(section.service for section in sections)


def start_and_stop(arguments, port_options):
    ports = []
    for option in port_options:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            ports.append(probe.getsockname()[1])
        arguments = [*arguments, option, str(ports[-1])]
    server = subprocess.Popen([*REAL, *arguments, "--host", "127.0.0.1"])
    while ports and server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", ports[-1])) == 0:
                ports.pop()
        time.sleep(0.1)
    server.terminate()
    server.wait()
    return f"{arguments[0]} did not start" if ports else 0


def main(arguments):
    name = arguments[0]
    if name in ("demo", "dashboard", "serve", "ingest", "run"):
        options = parse(arguments)
        if name == "demo":
            if not IS_LONG:
                shutil.copytree(os.environ["MANUAL_DEMO"], Path(options["folder"]))
        elif name == "dashboard":
            return start_and_stop(arguments, ["--port"])
        elif reaches_out(options["project"]) or (name == "serve" and not IS_LONG):
            return 0
        elif name == "serve":
            return start_and_stop(arguments, ["--port", "--prefect-port"])
    code = subprocess.run([*REAL, *arguments], check=False).returncode
    return 0 if (name, code) == ("compare", 3) else code


if __name__ == "__main__":
    os.environ.pop("PREFECT_API_URL", None)
    sys.exit(main(sys.argv[1:]))
