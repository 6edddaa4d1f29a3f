"""Start the command's servers, and wait on them."""

import os
import socket
import time

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def plain_environment():
    """As in a user's shell: without what the tests have set for Prefect."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}


def eventually(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert process.poll() is None, "the command has stopped"
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.3)
    return value


def listening(process):
    """The addresses on which the descendants of a process listen."""
    addresses = set()
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            addresses |= {tuple(c.laddr) for c in child.net_connections() if c.status == "LISTEN"}
        except psutil.NoSuchProcess:
            continue
    return addresses


def survivors(processes, seconds):
    """Those that are still running after `seconds`. They are then killed."""
    deadline = time.monotonic() + seconds
    while (alive := list(filter(_is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in alive:
        process.kill()
    return alive


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
