"""Measures pmud beside the floor, perf, bpftrace and uftrace, for docs/performance.md."""

import argparse
import os
import platform
import re
import signal
import sys
import tempfile
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import analyses
import cluster
import fallback_cost
import gate
import hit_cost
import large_files
import large_page
import launches
import patches
import python_frames
import real_library
import replays
import trees
import whole_runs
import why_cost
from processes import output_of
from rig import Rig

# The tables that --only can name, in the order in which they are printed.
TABLES: dict[str, Callable[[Rig, int], None]] = {
    "fast": patches.report,
    "leaks and locks": analyses.report,
    "why": why_cost.report,
    "switches": why_cost.report_switches,
    "older kernels": fallback_cost.report,
    "python": python_frames.report,
    "real library": real_library.report,
    "trees": trees.report,
    "large files": large_files.report,
    "launches": launches.report,
    "page": large_page.report,
    "gate": lambda rig, _rounds: gate.report(rig),
    "cluster": cluster.report,
    "replays": replays.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=15, help="each figure is a median of these")
    tables = "these rows, or a table that docs/performance.md names, such as fast"
    parser.add_argument("--only", default="", metavar="REGEX", help=tables)
    arguments = parser.parse_args()
    if "PMUD_ISOLATED" not in os.environ:
        sys.exit("This probes libc. Run it through scripts/bench, which isolates it.")
    # Tracers are stopped by it, and in a background job they would inherit that it is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # For perf and bpftrace. The mount ends with the isolation.
    if not Path("/sys/kernel/tracing/uprobe_events").exists():
        output_of(["mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing"])

    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        rig = Rig(arguments.build, Path(scratch))
        peers = [output_of([tool, "--version"]).strip() for tool in ("perf", rig.bpftrace)]
        print(f"Linux {platform.release()}, {os.cpu_count()} CPUs, {', '.join(peers)}\n")
        at_start = list(whole_runs.idle_memory(rig, "just started"))
        # Replays are compared with the replay of perf's row.
        has_replays = re.search(arguments.only, "replays")
        rows = f"{arguments.only}|DWARF" if has_replays else arguments.only
        hit_cost.report(hit_cost.measure(rig, arguments.rounds, rows))
        for table, report in TABLES.items():
            if re.search(arguments.only, table):
                report(rig, arguments.rounds)
        if re.search(arguments.only, "whole runs"):
            print("| figure | value |\n|---|---|")
            for figure, value in chain(
                whole_runs.ping_example(rig, arguments.rounds),
                whole_runs.many_probes(rig, arguments.rounds),
                whole_runs.steady_rate(rig),
                whole_runs.longest_wait(rig),
                whole_runs.long_run(rig),
                at_start,
                whole_runs.idle_memory(rig, "after all of the above"),
            ):
                print(f"| {figure} | {value} |", flush=True)
        rig.daemon.stop()


if __name__ == "__main__":
    main()
