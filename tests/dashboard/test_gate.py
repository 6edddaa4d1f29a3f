"""Who is let in. The gate is called directly, so no socket is opened."""

import asyncio
from base64 import b64encode

import pytest
from projects import landaudit

from landaudit.dashboard.gate import LOGIN_VARIABLE, Gate, login_for
from landaudit.warehouse.errors import UsageError

LOGIN = "ada:correct horse"


async def inner(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})


def ask(gate, kind="http", path="/", **headers):
    """The status and headers of the answer; a refused WebSocket has its close code."""
    sent = []

    async def send(message):
        sent.append(message)

    fields = [
        (name.encode(), value.encode()) for name, value in {"host": "localhost:8501", **headers}.items()
    ]
    asyncio.run(gate({"type": kind, "scheme": "http", "path": path, "headers": fields}, None, send))
    return sent[0].get("status") or sent[0]["code"], dict(sent[0].get("headers", []))


def basic(login):
    return "Basic " + b64encode(login.encode()).decode()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "127.0.0.1:8501", "origin": "http://127.0.0.1:8501"}, 200),
        ({"host": "[::1]:8501"}, 200),
        ({"host": "rebound.invalid:8501"}, 403),
        ({"host": "localhost.invalid"}, 403),
        ({"origin": "http://other.invalid"}, 403),
        ({"origin": "http://localhost:9999"}, 403),
    ],
)
def test_without_a_login_only_this_machine_and_this_site_get_in(headers, status):
    gate = Gate(inner, None)
    assert ask(gate, **headers)[0] == status
    assert ask(gate, "websocket", **headers)[0] == (200 if status == 200 else 1008)


def test_a_login_guards_everything_but_the_health_check():
    gate = Gate(inner, LOGIN)
    assert ask(gate, path="/_stcore/health")[0] == 200
    for wrong in ({}, {"authorization": basic("ada:wrong")}, {"authorization": "é"}, {"cookie": "a=b"}):
        status, headers = ask(gate, path="/media/rows.csv", **wrong)
        assert status == 401 and b"set-cookie" not in headers
        assert ask(gate, "websocket", **wrong)[0] == 1008
    status, headers = ask(gate, host="lab.invalid", authorization=basic(LOGIN))
    cookie = headers[b"set-cookie"].decode().partition(";")[0]
    assert status == 200 and ask(gate, "websocket", cookie=cookie)[0] == 200
    assert ask(gate, "websocket", cookie=cookie, origin="http://other.invalid")[0] == 1008
    assert ask(Gate(inner, LOGIN), cookie=cookie)[0] == 401


def test_only_loopback_does_without_a_login(monkeypatch):
    monkeypatch.delenv(LOGIN_VARIABLE, raising=False)
    assert [login_for(host) for host in ("127.0.0.1", "localhost", "::1")] == [None] * 3
    for host in ("0.0.0.0", "::", "", "lab.invalid"):
        with pytest.raises(UsageError, match=LOGIN_VARIABLE):
            login_for(host)
    for weak in ("ada", "ada:short", ":no user at all"):
        monkeypatch.setenv(LOGIN_VARIABLE, weak)
        with pytest.raises(UsageError, match="user:password"):
            login_for("127.0.0.1")
    monkeypatch.setenv(LOGIN_VARIABLE, LOGIN)
    assert login_for("0.0.0.0") == LOGIN


@pytest.mark.parametrize("command", ["dashboard", "serve"])
def test_the_command_refuses_an_open_address(tmp_path, monkeypatch, command):
    monkeypatch.delenv(LOGIN_VARIABLE, raising=False)
    (tmp_path / "landaudit.toml").touch()
    done = landaudit(command, "--host", "0.0.0.0", "--project", tmp_path)
    assert done.returncode == 2 and LOGIN_VARIABLE in done.stderr
