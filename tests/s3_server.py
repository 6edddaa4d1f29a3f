"""A real S3-compatible server, SeaweedFS, on loopback."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx

BUCKET = "landaudit"
KEY, SECRET = "test-key", "test-secret"
_PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def client_environment(endpoint):
    """Explicit in everything, so that no client looks for AWS or for an instance's credentials."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": endpoint,
    }


@contextmanager
def serve(folder):
    """Start a server with one empty bucket, and yield its address."""
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.electionTimeout": "500ms",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 100,
        "volume.minFreeSpace": 0,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        filer, endpoint = (f"http://127.0.0.1:{ports[name]}" for name in ("filer.port", "s3.port"))
        deadline = time.monotonic() + 120
        while not _is_ready(filer, endpoint):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.2)
        yield endpoint
    finally:
        server.kill()
        server.wait()


def _is_ready(filer, endpoint):
    """A bucket is a folder of the filer's, which a first file there makes."""
    with suppress(httpx.TransportError), httpx.Client(trust_env=False, timeout=30) as client:
        is_made = client.put(f"{filer}/buckets/{BUCKET}/ready", content=b"1").is_success
        return is_made and client.get(f"{endpoint}/status").is_success
    return False
