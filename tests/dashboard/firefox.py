"""Drive the system's Firefox through WebDriver BiDi. Playwright can drive only a build of its own."""

import base64
import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from .driver import PATIENCE_MS

_PREFERENCES = {
    "network.dns.disabled": True,  # Firefox would otherwise call its makers
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def firefox_path():
    return shutil.which("firefox-esr") or shutil.which("firefox")


class Tab:
    def __init__(self, socket):
        self._socket, self._numbers, self.errors = socket, count(), []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.create", type="tab")["context"]
        self._here("browsingContext.setViewport", viewport={"width": 1366, "height": 1000})

    def goto(self, address):
        self._here("browsingContext.navigate", url=address, wait="complete")

    def evaluate(self, function, argument=None):
        expression = f"JSON.stringify(({function})({json.dumps(argument)}) ?? null)"
        target = {"context": self._context}
        found = self._call("script.evaluate", expression=expression, target=target, awaitPromise=False)
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def wait_for(self, function, argument=None):
        _until(lambda: self.evaluate(f"(argument) => Boolean(({function})(argument))", argument), function)

    def pdf(self, path, width_cm, height_cm):
        printed = self._here("browsingContext.print", page={"width": width_cm, "height": height_cm})
        path.write_bytes(base64.b64decode(printed["data"]))

    def _here(self, method, **parameters):
        return self._call(method, context=self._context, **parameters)

    def _call(self, method, **parameters):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(PATIENCE_MS / 1000))).get("id") != number:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def firefox(profile):
    profile.mkdir()
    lines = (f"user_pref({json.dumps(key)}, {json.dumps(value)});" for key, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [firefox_path(), "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        announcement = profile / "WebDriverBiDiServer.json"
        _until(lambda: announcement.exists() and announcement.stat().st_size, "Firefox's start")
        address = f"ws://127.0.0.1:{json.loads(announcement.read_text())['ws_port']}/session"
        with connect(address, max_size=None, proxy=None, ping_interval=None) as socket:
            yield Tab(socket)
    finally:
        process.terminate()
        process.wait(30)


def _until(is_done, what):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not is_done():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.2)
