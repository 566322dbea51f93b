"""Stands before `/mcp`, since the suite sends no token and knows tools by their bare names."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from gateway import TOKEN

SERVER = "fixtures"
PREFIX = f"{SERVER}__"
FRAMING = {"connection", "content-length", "transfer-encoding"}


@contextmanager
def proxy(port: int) -> Iterator[str]:
    """Yields the URL for the suite."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self) -> None:
            with closing(HTTPConnection("127.0.0.1", port)) as gateway, suppress(ConnectionError):
                relay(self, gateway)

        do_GET = do_POST = do_DELETE = forward

        def log_message(self, format: str, *args: object) -> None:
            """Keeps requests out of the table."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


def relay(suite: BaseHTTPRequestHandler, gateway: HTTPConnection) -> None:
    body = suite.rfile.read(int(suite.headers.get("Content-Length", 0)))
    headers = {k.lower(): v for k, v in suite.headers.items() if k.lower() not in FRAMING}
    headers["authorization"] = f"Bearer {TOKEN}"
    with suppress(ValueError, KeyError, TypeError):
        message = json.loads(body)
        if message["method"] == "tools/call":
            message["params"]["name"] = PREFIX + message["params"]["name"]
            body = json.dumps(message).encode()
            headers["mcp-name"] = PREFIX + headers["mcp-name"]
    gateway.request(suite.command, "/mcp", body, headers)
    response = gateway.getresponse()
    suite.send_response_only(response.status)
    for name, value in response.getheaders():
        if name.lower() not in FRAMING:
            suite.send_header(name, value)
    suite.end_headers()
    for line in response:
        suite.wfile.write(line.replace(PREFIX.encode(), b""))
