"""What a hit costs the target, under each tracer in turn."""

import re
import subprocess
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Callable, Optional

from processes import Command, Hot, cpu_ns, output_of, summary_of
from rig import Rig

CALLS = 300_000
PERF_EVENT = "pmud_bench:plain"


@dataclass
class Run:
    ns: float
    delivered: Optional[int] = None
    file_bytes: Optional[int] = None
    daemon_ns: Optional[int] = None


def floor(function: str, more: str, rig: Rig, target: Hot) -> Run:
    """`more` is a further site, in which {entry} and {ret} stand for those offsets."""
    entry, ret = rig.file_offsets(function)
    sites = f"{entry} {more.format(entry=entry, ret=ret)}".split()
    tracer = rig.start([rig.floor, rig.hot, str(target.pid), *sites])
    ns = target.call(CALLS)
    tracer.stop()
    return Run(ns)


def pmud_record(function: str, options: str, rig: Rig, target: Hot) -> Run:
    tracer = rig.record(target, function, options.split(), "hits.pmud")
    before = cpu_ns(rig.daemon.pid)
    ns = target.call(CALLS)
    tracer.stop()
    daemon_ns = cpu_ns(rig.daemon.pid) - before
    size = (rig.scratch / "hits.pmud").stat().st_size
    return Run(ns, rig.complete_samples("hits.pmud"), size, daemon_ns)


def pmud_stat(options: str, rig: Rig, target: Hot) -> Run:
    command: Command = [rig.client, "stat", f"{rig.hot}:plain", "-p", str(target.pid)]
    tracer = rig.start([*command, "--format", "json", *options.split()])
    ns = target.call(CALLS)
    return Run(ns, summary_of(tracer.stop())["samples"])


def pmud_rejecting(options: str, rig: Rig, target: Hot) -> Run:
    command: Command = [rig.client, "probe", f"{rig.hot}:plain", "-p", str(target.pid)]
    tracer = rig.start([*command, "--format", "json", *options.split()])
    ns = target.call(CALLS)
    assert summary_of(tracer.stop())["hits"] == 0
    return Run(ns)


def bpftrace(action: str, at_return: str, rig: Rig, target: Hot) -> Run:
    # It says "Attaching" before it attaches, and an interval fires only afterwards.
    ready = 'interval:ms:20 /!@up/ { @up = 1; printf("up\\n"); }'
    script = f"uprobe:{rig.hot}:plain {{ {action} }} {ready}"
    if at_return:
        script += f" uretprobe:{rig.hot}:plain {{ {at_return} }}"
    tracer = rig.start([rig.bpftrace, "-B", "line", "-e", script], "up\n")
    ns = target.call(CALLS)
    text = tracer.stop()
    count = re.search(r"^@: (\d+)", text, re.MULTILINE)
    if at_return:
        return Run(ns, sum(int(bar) for bar in re.findall(r" (\d+) \|", text)))
    return Run(ns, int(count[1]) if count else text.count("hit "))


def perf_record(options: str, rig: Rig, target: Hot) -> Run:
    data = rig.scratch / "perf.data"
    data.unlink(missing_ok=True)
    command: Command = ["perf", "record", "-N", "-e", PERF_EVENT, "-p", str(target.pid), "-o", data]
    # With a delay, it says when its events are on.
    tracer = rig.start([*command, "-D", "1", *options.split()], "Events enabled")
    ns = target.call(CALLS)
    tracer.stop()
    stats = output_of(["perf", "report", "-i", data, "--stats"])
    samples = re.search(r"SAMPLE events: +(\d+)", stats)
    return Run(ns, int(samples[1]) if samples else 0, data.stat().st_size)


Contender = Callable[[Rig, Hot], Run]
FLOOR = "empty BPF program: the floor"
PADDED_FLOOR = "empty BPF program on `endbr64`"
VARIED = "... each stack unlike the last"
NO_STACK = "--max-stack 0 -e"
CONTENDERS: dict[str, Contender] = {
    FLOOR: partial(floor, "plain", ""),
    "pmud `stat`": partial(pmud_stat, ""),
    "bpftrace `count()`": partial(bpftrace, "@ = count();", ""),
    "pmud `record`, no stack": partial(pmud_record, "plain", f"{NO_STACK} none"),
    "... and `page-faults`": partial(pmud_record, "plain", f"{NO_STACK} page-faults"),
    "... and `task-clock`": partial(pmud_record, "plain", f"{NO_STACK} task-clock"),
    "pmud `record`, 20 frames": partial(pmud_record, "plain", "-e none"),
    VARIED: partial(pmud_record, "plain", "-e none"),
    "pmud `stat --by stack`": partial(pmud_stat, "--by stack"),
    "pmud `probe`, rejected by `--if`": partial(pmud_rejecting, "-a n=arg0:u64 --if n==12345"),
    PADDED_FLOOR: partial(floor, "padded", ""),
    "pmud `record`, no stack, on `endbr64`": partial(pmud_record, "padded", f"{NO_STACK} none"),
    "bpftrace, a line a hit": partial(bpftrace, 'printf("hit %d\\n", tid);', ""),
    "`perf record`, no stack": partial(perf_record, ""),
    "`perf record`, DWARF stacks": partial(perf_record, "--call-graph dwarf"),
}
EXITS = "empty programs on the entry and the `ret`"
URETPROBE = "empty programs on the entry and a uretprobe"
HISTOGRAM = "@ns = hist(nsecs - @start[tid]); delete(@start[tid]);"
# Each table's first row is its floor.
TABLES: dict[str, dict[str, Contender]] = {
    "a hit": CONTENDERS,
    "a call, by its exits": {
        EXITS: partial(floor, "plain", "{ret}"),
        "pmud `stat -r`": partial(pmud_stat, "-r"),
        "pmud `record -r`, no stack": partial(pmud_record, "plain", f"-r {NO_STACK} none"),
        "pmud `record -r`, 20 frames": partial(pmud_record, "plain", "-r -e none"),
        "pmud `probe -r`, all too quick": partial(pmud_rejecting, "-r --slower-than 1s -e none"),
    },
    "a call, by uretprobe": {
        URETPROBE: partial(floor, "plain", "r{entry}"),
        "pmud `stat --uretprobe`": partial(pmud_stat, "--uretprobe"),
        "bpftrace `hist()`, by uretprobe": partial(bpftrace, "@start[tid] = nsecs;", HISTOGRAM),
        "pmud `record --uretprobe`, no stack": partial(
            pmud_record, "plain", f"--uretprobe {NO_STACK} none"
        ),
    },
}


def measure(rig: Rig, rounds: int, only: str) -> dict[str, list[Run]]:
    """Each round runs every contender once, so that a slow minute slows them all."""
    chosen: dict[str, Contender] = {}
    for table in TABLES.values():
        wanted = [name for name in table if re.search(only, name)]
        chosen |= {name: table[name] for name in [next(iter(table)), *wanted] if wanted}
    runs: dict[str, list[Run]] = {name: [] for name in chosen}
    subprocess.run(["perf", "probe", "-q", "-d", PERF_EVENT], stderr=subprocess.DEVNULL)
    output_of(["perf", "probe", "-x", rig.hot, f"{PERF_EVENT}=plain"])
    try:
        for _ in range(rounds):
            for name, contender in chosen.items():
                mode = "varied" if name == VARIED else "plain"
                target = Hot(rig.hot, "padded" if "endbr64" in name else mode)
                runs[name].append(contender(rig, target))
                target.end()
    finally:
        output_of(["perf", "probe", "-d", PERF_EVENT])
    return runs


def report(runs: dict[str, list[Run]]) -> None:
    for title, table in TABLES.items():
        if next(iter(table)) in runs:
            report_table(title, {name: runs[name] for name in table if name in runs})


def report_table(title: str, runs: dict[str, list[Run]]) -> None:
    print(f"| {title} | µs | × floor | delivered, worst round | bytes a sample | daemon's µs |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, own in runs.items():
        ratio = median(run.ns / base.ns for run, base in zip(own, next(iter(runs.values()))))
        delivered = [run.delivered for run in own if run.delivered is not None]
        sizes = [run.file_bytes / run.delivered for run in own if run.file_bytes and run.delivered]
        daemon = [run.daemon_ns / CALLS / 1000 for run in own if run.daemon_ns]
        share = f"{min(delivered, default=0) / CALLS:.2%}" if delivered else ""
        cells = [
            f"{median(run.ns for run in own) / 1000:.2f}",
            f"{ratio:.2f}",
            "all" if set(delivered) == {CALLS} else share,
            f"{median(sizes):,.1f}" if sizes else "",
            f"{median(daemon):.2f}" if daemon else "",
        ]
        print(f"| {name} | {' | '.join(cells)} |")
    print(flush=True)
