#!/usr/bin/env python3
"""Runs the official MCP conformance suite on a turngate binary. Needs Node 22 and npm."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from gateway import Gateway
from proxy import SERVER, proxy

HERE = Path(__file__).resolve().parent
SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
REVISIONS = ("2025-11-25", "2026-07-28")
# Scenarios, and single checks, of features that turngate does not declare.
UNDECLARED = (HERE / "undeclared.txt").read_text().splitlines()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("only", nargs="?", default="*", help="a pattern, such as 'client/auth/*'")
    parser.add_argument("--work", type=Path, default=HERE.parent.parent / "target/conformance")
    options = parser.parse_args()
    os.environ["TURNGATE"] = str(options.binary.resolve())
    suite = options.work / "node_modules/.bin/conformance"
    subprocess.run(["npm", "install", "--silent", "--prefix", options.work, SUITE], check=True)
    chosen = [it for it in scenarios(suite) if fnmatch(f"{it[0]}/{it[1]}", options.only)]
    passed = [run(suite, *scenario) for scenario in chosen]
    print(f"{sum(passed)} of {len(passed)} passed")
    sys.exit(0 if passed and all(passed) else 1)


def scenarios(suite: Path) -> list[tuple[str, str, str]]:
    """Each as its side, its name and a revision."""
    found = []
    for side in ("client", "server"):
        listing = subprocess.check_output([suite, "list", f"--{side}"], text=True)
        for name, tags in re.findall(r"- (\S+) \[(.*)\]", listing):
            revisions = [tag for tag in tags.split(",") if tag in REVISIONS] or tags.split(",")
            if tags != "extension" and is_declared(f"{side}/{name}"):
                found += [(side, name, revision) for revision in revisions]
    return found


def is_declared(name: str) -> bool:
    return not any(fnmatch(name, pattern) for pattern in UNDECLARED)


def run(suite: Path, side: str, name: str, revision: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [str(suite), side, "--scenario", name, "--spec-version", revision, "-o", scratch]
        output = run_client(command) if side == "client" else run_server(command, folder)
        checks = [it for file in folder.rglob("checks.json") for it in json.loads(file.read_text())]
    checks = [it for it in checks if it["status"] != "INFO" and is_declared(it["id"])]
    counts = Counter(check["status"].lower() for check in checks)
    # A scenario that checked nothing has shown nothing.
    passed = counts["success"] > 0 and counts["failure"] == 0
    print("pass" if passed else "FAIL", f"{side}/{name}", revision, dict(counts), flush=True)
    for check in checks:
        if check["status"] in ("FAILURE", "WARNING"):
            print("    ", check["status"], check["id"], check.get("errorMessage", ""))
    if not passed:
        print(output, file=sys.stderr)
    return passed


def run_client(command: list[str]) -> str:
    client = shlex.join([sys.executable, str(HERE / "client.py")])
    return output_of([*command, "--command", client])


def run_server(command: list[str], folder: Path) -> str:
    fixtures = {"command": sys.executable, "args": [str(HERE / "fixtures.py")], "repeatable": True}
    gateway = Gateway(folder, {SERVER: fixtures})
    with gateway.running(), proxy(gateway.port) as url:
        return output_of([*command, "--url", url])


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


if __name__ == "__main__":
    main()
