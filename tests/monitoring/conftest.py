import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Webhook(HTTPServer):
    """Keeps what is posted to it, by path. A path in `broken` answers 500."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.posts, self.broken = [], set()

    def address(self, path):
        return f"json://127.0.0.1:{self.server_port}/{path}"

    def titles(self, path):
        return [post["title"] for where, post in self.posts if where == path]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path, post = self.path.strip("/"), json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if path not in self.server.broken:
            self.server.posts.append((path, post))
        self.send_response(500 if path in self.server.broken else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
