"""Prefect, set up to stay on this machine. Import it from here, since it reads its settings on import."""

import os
import secrets
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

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
}
for _name, _value in _SETTINGS.items():
    os.environ.setdefault(_name, _value)
_home = Path(os.environ["PREFECT_HOME"])
_home.mkdir(parents=True, exist_ok=True)
os.environ.setdefault("PREFECT_SERVER_UI_STATIC_DIRECTORY", str(_home / "ui"))

if not os.environ.get("PREFECT_API_URL"):
    # The temporary server is on loopback, where any local user or web page could otherwise reach it.
    _login = os.environ.setdefault("PREFECT_API_AUTH_STRING", f"landaudit:{secrets.token_urlsafe()}")
    os.environ.setdefault("PREFECT_SERVER_API_AUTH_STRING", _login)
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "300")

import prefect  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402

# Reuse is decided by provenance in the warehouse. Prefect's own cache would hash every array.
task = partial(prefect.task, cache_policy=NO_CACHE, persist_result=False)
flow = partial(prefect.flow, persist_result=False)
