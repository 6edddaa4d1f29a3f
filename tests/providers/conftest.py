from datetime import UTC, datetime

import httpx
import pytest
from providers.stand_ins import ARM_TOKEN, TOKEN, Services

from landaudit.tasks.sources.services import client, windows


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A test that forgets an address fails here, before anything is sent."""
    send = httpx.HTTPTransport.handle_request

    def guarded(transport, request):
        if request.url.host != "127.0.0.1":
            pytest.fail(f"a request was about to go to {request.url.host}")
        return send(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", guarded)


@pytest.fixture
def pauses(monkeypatch):
    """The waits between attempts, which are recorded and skipped."""
    seconds = []
    monkeypatch.setattr(client, "sleep", seconds.append)
    return seconds


@pytest.fixture
def server(monkeypatch, pauses):
    """The stand-ins, on the last day of 2011, with valid logins in the environment."""
    monkeypatch.setattr(windows, "now", lambda: datetime(2011, 12, 31, 12, tzinfo=UTC))
    for name, value in {"EARTHDATA_TOKEN": TOKEN, "ARM_USERNAME": "someone", "ARM_TOKEN": ARM_TOKEN}.items():
        monkeypatch.setenv(name, value)
    for name in ("EARTHDATA_USERNAME", "EARTHDATA_PASSWORD"):
        monkeypatch.delenv(name, raising=False)
    services = Services()
    yield services
    services.close()
