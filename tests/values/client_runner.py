"""Runs pmuclient for the tests of values. They run inside scripts/isolate."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

Sample = dict[str, Any]

PATIENCE_SECONDS = 900
ENGINES: dict[str, list[str]] = {"uprobe": [], "patch": ["--fast"]}


def run_client(build: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """Without a daemon, pmuclient starts one of its own."""
    assert "PMUD_ISOLATED" in os.environ, "Run this inside scripts/isolate."
    environment = {name: value for name, value in os.environ.items() if name != "PMUD_SOCKET"}
    return subprocess.run(
        [build / "bin/pmuclient", *arguments],
        env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False,
    )


def samples_in(json_lines: str) -> list[Sample]:
    records = [json.loads(line) for line in json_lines.splitlines()]
    return [record for record in records if "time_ns" in record and "probe" in record]
