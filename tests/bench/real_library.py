"""What a hit costs on a real library, where the kernel must single-step many of the sites."""

import json
import re
import subprocess
from statistics import median

from hit_cost import floor
from processes import Command, Hot, output_of, summary_of
from rig import Rig

LIBRARIES = ["libsqlite3", "libc", "libstdc++", "libcrypto"]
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


def report(rig: Rig, rounds: int) -> None:
    print("| library | entries | single-stepped |\n|---|--:|--:|")
    for library in LIBRARIES:
        lines = output_of([rig.client, "explain", f"{library}:*", "-r", "--format", "json"])
        sites = [one for one in map(json.loads, lines.splitlines()) if one["type"] == "site"]
        stepped = sum(site["stepped"] for site in sites)
        print(f"| {library} | {len(sites):,} | {stepped / len(sites):.0%} |")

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
