"""A real Dask scheduler and worker processes on loopback, behind a relay that counts the flow's bytes."""

import json
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
_PRIVATE = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.scheduler) as onward:
            back = threading.Thread(target=self.pump, args=[onward, self.request], daemon=True)
            back.start()
            self.pump(self.request, onward)
            back.join()

    def pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.server.sizes.append(len(data))
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.scheduler = self._start("scheduler", "--port", "0")
        while not (folder / "scheduler.json").exists() or not (folder / "scheduler.json").read_text():
            assert self.scheduler.poll() is None, (folder / "dask.log").read_text()
            time.sleep(0.1)
        self.direct_address = json.loads((folder / "scheduler.json").read_text())["address"]
        self._relay = stack.enter_context(socketserver.ThreadingTCPServer((LOOPBACK, 0), _Relay))
        self._relay.daemon_threads, self._relay.sizes = True, []
        self._relay.scheduler = LOOPBACK, int(self.direct_address.rpartition(":")[2])
        threading.Thread(target=self._relay.serve_forever, daemon=True).start()
        stack.callback(self._relay.shutdown)
        self.address = f"tcp://{LOOPBACK}:{self._relay.server_address[1]}"
        self.workers = {
            name: self._start("worker", "--no-nanny", "--nthreads=1", "--name", name) for name in "ab"
        }

    @property
    def relayed_bytes(self):
        return sum(self._relay.sizes)

    def _start(self, role, *options):
        command = [Path(sys.executable).with_name("dask"), role, "--scheduler-file=scheduler.json", *_PRIVATE]
        log = self._stack.enter_context((self.folder / "dask.log").open("a"))
        process = subprocess.Popen([*command, *options], cwd=self.folder, stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@contextmanager
def dask_cluster(folder):
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        yield Cluster(folder, stack)
