"""What stacks, values and counters cost with --fast, beside a uprobe's floor and heaptrack."""

import re
import shutil
import time
from functools import partial
from statistics import median

from hit_cost import (CALLS, FLOOR, VARIED, Contender, Run, floor, pmud_record, pmud_stat,
                      report_table)
from processes import Command, Hot, output_of, summary_of
from rig import Rig

FAST = partial(pmud_record, "plain")
NO_STACK = "--fast --max-stack 0"
CONTENDERS: dict[str, Contender] = {
    FLOOR: partial(floor, "plain", ""),
    "`record`, 20 frames": partial(FAST, "--fast"),
    VARIED: partial(FAST, "--fast"),
    "`stat --by stack`": partial(pmud_stat, "--fast --by stack"),
    "`record -r`, 20 frames": partial(FAST, "--fast -r"),
    "`record`, an integer argument": partial(FAST, f"{NO_STACK} -a arg0"),
    "`record`, a string": partial(FAST, f"{NO_STACK} -a arg0:str"),
    "`record -r -e task-clock`": partial(FAST, f"{NO_STACK} -r -e task-clock"),
    "`record -r -e page-faults`": partial(FAST, f"{NO_STACK} -r -e page-faults"),
}

# With PYTHONMALLOC=malloc, every object of this script is a call of malloc.
SCRIPT = """import json
rows = [{"id": i, "name": f"row {i}", "tags": [str(i % 7), str(i % 11)]} for i in range(20000)]
for _ in range(5):
    rows = sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"])"""
PYTHON: Command = ["/usr/bin/python3", "-c", SCRIPT]


def report_hits(rig: Rig, rounds: int) -> None:
    runs: dict[str, list[Run]] = {name: [] for name in CONTENDERS}
    for _ in range(rounds):
        for name, contender in CONTENDERS.items():
            target = Hot(rig.hot, "varied" if name == VARIED else "plain")
            runs[name].append(contender(rig, target))
            target.end()
    report_table(f"with `--fast`, {CALLS:,} hits", runs)


def timed(launcher: Command) -> float:
    start = time.perf_counter()
    output_of(["env", "PYTHONMALLOC=malloc", *launcher, *PYTHON])
    return time.perf_counter() - start


def report_mallocs(rig: Rig, rounds: int) -> None:
    recording = rig.scratch / "mallocs.pmud"
    peer_data = rig.scratch / "heaptrack"
    record: Command = [rig.client, "record", "libc:malloc", "-a", "size=arg0:u64", "-o", recording]
    launchers: dict[str, Command] = {
        "untraced": [],
        "heaptrack": ["heaptrack", "-o", peer_data / "data"],
        "pmud `record --native`": [*record, "--native", "-e", "none", "--"],
        "pmud `record --native --fast`": [*record, "--native", "--fast", "--"],
        "pmud `record`, with Python's frames": [*record, "-e", "none", "--"],
        "... and `--fast`": [*record, "--fast", "--"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in launchers}
    seen = {name: "" for name in launchers}
    for _ in range(rounds):
        for name, launcher in launchers.items():
            recording.unlink(missing_ok=True)
            shutil.rmtree(peer_data, ignore_errors=True)
            peer_data.mkdir()
            seconds[name].append(timed(launcher))
            if name == "heaptrack":
                table = output_of(["heaptrack_print", *peer_data.iterdir()])
                calls = re.search(r"calls to allocation functions: (\d+)", table)
                seen[name] = f"{int(calls[1]):,}, with `calloc` and `realloc`" if calls else ""
            elif name != "untraced":
                replay: Command = [rig.client, "replay", recording, "--format", "json"]
                summary = summary_of(output_of([*replay, "--by", "stack"]))
                cut = summary.get("cut_stacks", 0)
                seen[name] = f"{summary['samples']:,}, {summary['lost']:,} lost, {cut:,} stacks cut"
    print("| every `malloc` of CPython | s | × heaptrack | calls, in the last round |")
    print("|---|--:|--:|---|")
    for name, own in seconds.items():
        ratio = median(mine / theirs for mine, theirs in zip(own, seconds["heaptrack"]))
        print(f"| {name} | {median(own):.2f} | {ratio:.2f} | {seen[name]} |")
    print(flush=True)


def report(rig: Rig, rounds: int) -> None:
    report_hits(rig, rounds)
    report_mallocs(rig, min(rounds, 5))
