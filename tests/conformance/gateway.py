"""The real binary with some MCP servers, driven through its `/mcp` endpoint."""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TOKEN = "conformance-token-5d41402abc4b2a76"
REVISION = "2025-11-25"
PATIENCE_SECONDS = 60


class Gateway:
    def __init__(self, folder: Path, servers: Json) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        config = {
            "data_dir": "data",
            "model": {"name": "unused", "base_url": f"http://127.0.0.1:{self.port}"},
            "http": {
                "listen": f"127.0.0.1:{self.port}",
                "mcp_clients": {"suite": {"token": TOKEN}},
            },
            "mcp_servers": servers,
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        self.command = [os.environ["TURNGATE"], "--config", str(folder / "config.yaml")]
        self.log = folder / "log"
        self.servers = len(servers)
        self.session: str | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Enters once every server has been tried."""
        with self.log.open("w") as log, subprocess.Popen(self.command, stderr=log) as process:
            try:
                self.wait_for_servers(process)
                self.open_session()
                yield
            finally:
                process.terminate()

    def wait_for_servers(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            log = self.log.read_text()
            tried = re.findall(r"MCP server (?:connected|is down|needs)", log)
            if "listening for HTTP" in log and len(tried) >= self.servers:
                return
            time.sleep(0.05)
        raise SystemExit(f"turngate did not come up:\n{self.log.read_text()}")

    def tools(self) -> list[Json]:
        tools: list[Json] = self.ask("tools/list", {})["tools"]
        return tools

    def call(self, name: str, arguments: Json) -> Json:
        return self.ask("tools/call", {"name": name, "arguments": arguments})

    def open_session(self) -> None:
        self.session = None
        client = {"name": "conformance", "version": "1"}
        params = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": client}
        response = self.post({"id": 0, "method": "initialize", "params": params})
        response.read()
        self.session = response.getheader("Mcp-Session-Id")
        self.post({"method": "notifications/initialized"}).read()

    def ask(self, method: str, params: Json) -> Json:
        body = self.post({"id": 1, "method": method, "params": params}).read().decode()
        result: Json = json.loads(body[body.index("{") : body.rindex("}") + 1])["result"]
        return result

    def post(self, message: Json) -> HTTPResponse:
        headers = {
            "Authorization": f"Bearer {TOKEN}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": REVISION,
        }
        if self.session:
            headers["Mcp-Session-Id"] = self.session
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        connection.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0"} | message), headers)
        return connection.getresponse()
