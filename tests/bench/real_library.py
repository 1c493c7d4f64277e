"""What a hit costs on a real library, where the kernel must single-step many of the sites."""

import json
import re
import shutil
import subprocess
from statistics import median

from hit_cost import floor
from processes import Command, Hot, output_of, summary_of
from rig import Rig

LIBRARIES = ["libsqlite3", "libc", "libstdc++", "libcrypto"]
THREE_ARGUMENTS = ["-a", "arg0", "-a", "arg1", "-a", "arg2"]
# The fewer values a trace reads, the further its probes may move. Debian has debug info for few
# libraries, so arguments are captured by their position.
TRACES: dict[str, list[str]] = {
    "hits": [],
    "with three arguments": THREE_ARGUMENTS,
    "with `-r`": ["-r"],
}
QUERY = """.timer on
with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000)
select count(distinct printf('row %d', i * 7919 % 1000)) from n;
"""


def query_seconds(rig: Rig, options: list[str] | None) -> tuple[float, int]:
    """As sqlite3 times it, and the hits. Without options it is not traced."""
    command: Command = ["sqlite3", "-init", "/dev/null"]
    report = rig.scratch / "real.json"
    if options is not None:
        stat: Command = [rig.client, "stat", "libsqlite3:*", "--format", "json", "-o", report]
        command = [*stat, *options, "--", *command]
    done = subprocess.run(command, input=QUERY, capture_output=True, text=True, check=True)
    seconds = float(re.findall(r"Run Time: real ([0-9.]+)", done.stdout)[0])
    return seconds, 0 if options is None else summary_of(report.read_text())["hits"]


def floor_ns(rig: Rig) -> float:
    target = Hot(rig.hot, "plain")
    ns = floor("plain", "", rig, target).ns
    target.end()
    return ns


def stepped_entries(rig: Rig, file: str, options: list[str]) -> list[bool]:
    lines = output_of([rig.client, "explain", f"{file}:*", *options, "--format", "json"])
    sites = [one for one in map(json.loads, lines.splitlines()) if one["type"] == "site"]
    # With debug info, the copies that were inlined are sites too.
    return [site["stepped"] for site in sites if "not a function's entry" not in site["returns"]]


def report_entries(rig: Rig) -> None:
    files = {library: library for library in LIBRARIES}
    files["Redis"] = shutil.which("redis-server") or "redis-server"
    print(f"| single-stepped | entries | {' | '.join(TRACES)} |\n|---|--:|--:|--:|--:|")
    for name, file in files.items():
        traces = [stepped_entries(rig, file, options) for options in TRACES.values()]
        shares = [f"{sum(stepped) / len(stepped):.0%}" for stepped in traces]
        print(f"| {name} | {len(traces[0]):,} | {' | '.join(shares)} |")


def report(rig: Rig, rounds: int) -> None:
    report_entries(rig)
    print("\n| every function of libsqlite3 | hits | µs a hit | × floor |\n|---|--:|--:|--:|")
    rows: dict[str, list[str]] = {"`stat`": [], "`stat -r`": ["-r"]}
    for name, options in rows.items():
        costs, ratios, hits = [], [], 0
        for _ in range(min(rounds, 5)):
            untraced, _none = query_seconds(rig, None)
            traced, hits = query_seconds(rig, options)
            costs.append((traced - untraced) * 1e9 / hits)
            ratios.append(costs[-1] / floor_ns(rig))
        print(f"| {name} | {hits:,} | {median(costs) / 1000:.2f} | {median(ratios):.1f} |")
    print(flush=True)
