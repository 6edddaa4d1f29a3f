"""Alerts through Apprise's own plugins, to a server on loopback that is slow or strict, as services are."""

import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from apprise import URLBase
from apprise.manager_plugins import NotificationManager
from pydantic import SecretStr

from landaudit.tasks.monitoring import recipients
from landaudit.tasks.monitoring.alerts import deliver, reconcile
from landaudit.tasks.monitoring.condition import Condition
from landaudit.warehouse.tables.monitoring import ALERTS, DELIVERIES


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path, post = self.path.strip("/"), json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_refused = path in self.server.broken or len(post.get("content", "")) > 2000
        if not is_refused:
            self.server.posts.append((path, post))
        time.sleep(0.5 * (path == "slow"))
        self.send_response(400 if is_refused else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.broken, server.place = [], set(), f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client that has stopped waiting
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def runs(entry, problems=("it broke",)):
    """Each step delivers as one run does, and yields its remarks."""
    found = [Condition.of("failed run", str(n), text, "mend it.") for n, text in enumerate(problems)]
    alerts, stored = reconcile(ALERTS.conform(), found, 1, datetime.now(UTC)), [DELIVERIES.conform()]
    addresses, faults = recipients.recipients_of([SecretStr(entry)])
    assert faults == []
    while True:
        yield deliver(alerts, stored[-1], addresses, None, stored.append)


@pytest.mark.parametrize("problems", [["é" * 9000], ["a long cause " * 30] * 25])
def test_discord_gets_a_long_alert_within_its_limit_and_with_its_advice(hook, monkeypatch, problems):
    monkeypatch.setattr(NotificationManager()["discord"], "notify_url", f"http://{hook.place}")
    assert next(runs(f"discord://{'1' * 18}/{'a' * 64}", problems)) == []
    ((_, post),) = hook.posts
    assert post["content"].splitlines()[-1].startswith("What to do: ")


def test_a_slow_service_is_waited_for(hook, monkeypatch):
    monkeypatch.setattr(URLBase, "socket_read_timeout", 0.1)  # Apprise's own 4 s, scaled down
    run = runs(f"json://{hook.place}/slow")
    assert [next(run), next(run)] == [[], []]
    assert len(hook.posts) == 1


def test_a_service_that_never_answers_gets_an_alert_twice_at_most(hook):
    run = runs(f"json://{hook.place}/slow?rto=0.2")
    (first,), (second,), third = next(run), next(run), next(run)
    assert "send them again" in first
    assert "not sent a third time" in second
    assert (third, len(hook.posts)) == ([], 2)


@pytest.mark.parametrize("separator", [", ", " ", ";"])
def test_each_address_of_one_entry_is_served_on_its_own(hook, separator):
    hook.broken.add("b")
    run = runs(separator.join(f"json://{hook.place}/{path}" for path in "aba"))
    for _ in range(3):
        assert "part 2 of address 1" in next(run)[0]
    hook.broken.clear()
    assert next(run) == []
    assert [path for path, _ in hook.posts] == ["a", "b"]


def test_a_nat_is_explained_only_where_one_is_used():
    assert "A nat is" in Condition.of("loss of skill", "m", "down by 0.2 nats", "look.").message
    assert Condition.of("stale feed", "m", "late.", "look.").message == "late.\nWhat to do: look."
