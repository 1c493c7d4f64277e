"""What `leaks` costs beside heaptrack, what `locks` costs, and how the client's memory grows."""

import json
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import Any

from patch_details import timed
from processes import Command, megabytes, output_of, present, summary_of
from rig import Rig

# SQLite takes a mutex around each allocation and each step of a statement.
QUERY = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 300000)
select count(distinct printf('row %d', i * 7919 % 100000)) from n"""


def outcome_of(report: Path) -> str:
    summary = summary_of(report.read_text())
    return f"{summary['hits']:,} hits, {summary['lost']:,} lost, {summary['cut_stacks']:,} cut"


def print_times(title: str, peer: str, seconds: dict[str, list[float]],
                seen: dict[str, str]) -> None:
    print(f"| {title} | s | × {peer} | in the last round |\n|---|--:|--:|---|")
    for name, own in seconds.items():
        ratio = median(mine / theirs for mine, theirs in zip(own, seconds[peer]))
        print(f"| {name} | {median(own):.2f} | {ratio:.2f} | {seen.get(name, '')} |")
    print(flush=True)


def report_leaks(rig: Rig, rounds: int) -> None:
    """heaptrack's time leaves out heaptrack_print, which it needs to show any leak."""
    report = rig.scratch / "leaks.txt"
    peer_data = rig.scratch / "heaptrack"
    leaks: Command = [rig.client, "leaks", "--format", "json", "-o", report]
    launchers: dict[str, Command] = {
        "untraced": [],
        "heaptrack": ["heaptrack", "-o", peer_data / "data"],
        "pmud `leaks --native`": [*leaks, "--native", "--"],
        "... `--engine uprobe`": [*leaks, "--native", "--engine", "uprobe", "--"],
        "pmud `leaks`, with Python's frames": [*leaks, "--"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in launchers}
    seen = {}
    for number in range(rounds):
        for name, launcher in launchers.items():
            if "uprobe" in launcher and number > 0:
                continue  # It takes half a minute.
            shutil.rmtree(peer_data, ignore_errors=True)
            peer_data.mkdir()
            seconds[name].append(timed(launcher))
            if rig.client in launcher:
                seen[name] = outcome_of(report)
    print_times("the leaks of CPython", "heaptrack", seconds, seen)


def report_locks(rig: Rig, rounds: int) -> None:
    report = rig.scratch / "locks.txt"
    launchers: dict[str, Command] = {
        "untraced": [],
        "pmud `locks`": [rig.client, "locks", "--format", "json", "-o", report, "--"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in launchers}
    for _ in range(rounds):
        for name, launcher in launchers.items():
            start = time.perf_counter()
            output_of([*launcher, "sqlite3", "-init", "/dev/null", ":memory:", QUERY])
            seconds[name].append(time.perf_counter() - start)
    print_times("the locks of SQLite", "untraced", seconds, {"pmud `locks`": outcome_of(report)})


def client_memory(rig: Rig, blocks: int, rounds: int) -> tuple[float, dict[str, Any]]:
    """The peak, while a target allocates so many blocks and frees them, so many times."""
    pipe = subprocess.PIPE
    command: Command = [shutil.copy(rig.leaky, rig.scratch), "obey", str(blocks)]
    target = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
    present(target.stdout).readline()
    tracer = rig.start([rig.client, "leaks", "-p", str(target.pid), "--format", "json"])
    for order in "hf" * rounds + "www":
        print(order, file=present(target.stdin), flush=True)
        present(target.stdout).readline()
    peak = megabytes(tracer.pid, "VmHWM")
    summary: dict[str, Any] = json.loads(tracer.stop().splitlines()[-1])
    target.communicate()
    return peak, summary


def report_memory(rig: Rig) -> None:
    print("| blocks in use at most | hits | lost | the client's peak, MB |\n|--:|--:|--:|--:|")
    for blocks, rounds in ((1000, 100), (1000, 1000), (1000, 10_000), (1_000_000, 1)):
        peak, summary = client_memory(rig, blocks, rounds)
        print(f"| {blocks:,} | {summary['hits']:,} | {summary['lost']:,} | {peak:.0f} |")
    print(flush=True)


def report(rig: Rig, rounds: int) -> None:
    report_leaks(rig, min(rounds, 5))
    report_locks(rig, min(rounds, 5))
    report_memory(rig)
