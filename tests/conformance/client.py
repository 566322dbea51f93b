"""What the suite starts as its client: turngate, told to use the server at the given URL."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from pathlib import Path

from gateway import PATIENCE_SECONDS, Gateway, Json

PREFIX = "suite__"
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT: Json = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
MAX_LOGINS = 3
# `/mcp` declines forms, so these need a person: each line they type, and what they then wait for.
DIALOGUES = {
    # Skips every field, so that each value is a default that turngate filled in.
    "elicitation-sep1034-client-defaults": [
        (f"/tool {PREFIX}test_client_elicitation_defaults {{}}", "/1 Skip"),
        ("/1", "/1 Skip"),
        ("/1", "/1 Skip"),
        ("/1", "/4 Skip"),
        ("/4", "/3 Skip"),
        ("/3", "Elicitation completed"),
    ],
    "sep-2322-client-request-state": [
        (f"/tool {PREFIX}test_mrtr_echo_state {{}}", "/1 Yes"),
        # While the question is open, since only then is there a state to leak.
        (f"/tool {PREFIX}test_mrtr_unrelated {{}}", "unrelated-ok"),
        ("/1", "echo-state-ok"),
        (f"/tool {PREFIX}test_mrtr_no_state {{}}", "/1 Yes"),
        ("/1", "no-state-ok"),
        (f"/tool {PREFIX}test_mrtr_no_result_type {{}}", "no-result-type-test-ok"),
    ],
}


def main() -> None:
    server: Json = {"url": sys.argv[1]}
    if "client_id" in CONTEXT:
        server["oauth"] = {key: CONTEXT[key] for key in ("client_id", "client_secret")}
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(Path(folder), {"suite": server})
        if SCENARIO in DIALOGUES:
            chat(gateway, DIALOGUES[SCENARIO])
            return
        if not SCENARIO.startswith("auth/"):
            use_tools(gateway)
            return
        # As an operator would, who logs in again when a call is refused.
        for _ in range(MAX_LOGINS):
            if not log_in(gateway) or use_tools(gateway):
                return


def chat(gateway: Gateway, dialogue: list[tuple[str, str]]) -> None:
    command = [*gateway.command, "chat"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as terminal:
        patience = threading.Timer(PATIENCE_SECONDS, terminal.terminate)
        patience.daemon = True
        patience.start()
        for typed, awaited in dialogue:
            print(">", typed, file=sys.stderr)
            print(typed, file=terminal.stdin, flush=True)
            for line in terminal.stdout or []:
                print(line, end="", file=sys.stderr)
                if awaited in line:
                    break
            else:
                raise SystemExit(f"turngate never said {awaited!r}")


def log_in(gateway: Gateway) -> bool:
    """Stands in for the browser: the suite's authorization server redirects at once."""
    command = [*gateway.command, "login", "suite"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as login:
        try:
            url = next((line for line in login.stdout or [] if line.startswith("http")), None)
            if url:
                urllib.request.urlopen(url.strip(), timeout=PATIENCE_SECONDS).close()
            return login.wait(PATIENCE_SECONDS) == 0
        except urllib.error.HTTPError:
            return False
        finally:
            login.terminate()


def use_tools(gateway: Gateway) -> bool:
    """Says whether there were tools, and every call worked."""
    with gateway.running():
        results = [gateway.call(*call) for call in calls(gateway.tools())]
    print(gateway.log.read_text(), results, file=sys.stderr)
    return bool(results) and not any(result["isError"] for result in results)


def calls(tools: list[Json]) -> list[tuple[str, Json]]:
    if "toolCalls" in CONTEXT:
        return [(PREFIX + call["name"], call["arguments"]) for call in CONTEXT["toolCalls"]]
    schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
    if focal := schemas.get(PREFIX + "json_schema_2020_12_tool"):
        return [(PREFIX + "json_schema_echo", {"schema": focal})]
    return [(name, example(schema)) for name, schema in schemas.items()]


def example(schema: Json) -> Json:
    values = {"string": "text", "number": 2, "integer": 2, "boolean": True}
    fields = schema.get("properties", {})
    return {key: values.get(fields[key].get("type")) for key in schema.get("required", [])}


if __name__ == "__main__":
    main()
