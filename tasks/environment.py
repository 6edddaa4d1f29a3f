"""The environment that keeps Prefect on this machine. Prefect reads it on import."""

import os
import secrets
from pathlib import Path

from platformdirs import user_cache_path

LOOPBACK = "127.0.0.1"

_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # A home of our own also keeps a personal Prefect Cloud profile from receiving these runs.
    "PREFECT_HOME": str(user_cache_path("landaudit") / "prefect"),
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    # Many small fits side by side, on one thread each, beat several threads within one.
    "OMP_NUM_THREADS": "1",
    # oneDNN keeps a compiled kernel for each shape of matrix, and every station's folds have their own.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
}


def prepare_environment() -> None:
    """Set what the user has not."""
    settings = dict(_SETTINGS)
    home = Path(os.environ.get("PREFECT_HOME", settings["PREFECT_HOME"]))
    home.mkdir(parents=True, exist_ok=True)
    settings["PREFECT_SERVER_UI_STATIC_DIRECTORY"] = str(home / "ui")
    if not os.environ.get("PREFECT_API_URL"):
        # The temporary server is on loopback, where any local user or web page could otherwise reach it.
        login = os.environ.get("PREFECT_API_AUTH_STRING", f"landaudit:{secrets.token_urlsafe()}")
        settings |= {
            "PREFECT_API_AUTH_STRING": login,
            "PREFECT_SERVER_API_AUTH_STRING": login,
            "PREFECT_API_REQUEST_TIMEOUT": "300",  # the first request waits for the server to load
            "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",  # for flows that are called from Python
            # It would print a traceback whenever it is stopped in the middle of its own bookkeeping.
            "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
        }
    for name, value in settings.items():
        os.environ.setdefault(name, value)
    # A proxy meant for the internet must not be handed the calls to our own server.
    direct = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if LOOPBACK not in direct and direct != "*":
        os.environ["no_proxy"] = f"{LOOPBACK},{direct}".rstrip(",")
