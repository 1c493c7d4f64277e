"""What the BPF programs for older kernels cost, beside the usual ones on this same kernel."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import Command, Hot, Process, cpu_ns, summary_of
from rig import Rig

CALLS = 50_000
TRACES = ["stat", "stat --by stack", "stat -r", "stat -a s=arg0:str --if s==\"x\""]


@dataclass
class Cost:
    """Both are CPU time, so that a busy machine disturbs them less."""

    hit_ns: float
    start_ns: int


def measure(rig: Rig, daemon: Process, socket: Path, trace: str) -> Cost:
    target = Hot(rig.hot, "plain")
    verb, *options = trace.split()
    command: Command = [rig.client, "--socket", socket, verb, f"{rig.hot}:plain", *options]
    before_start = cpu_ns(daemon.pid)
    tracer = rig.start([*command, "-p", str(target.pid), "--format", "json"])
    start_ns = cpu_ns(daemon.pid) - before_start
    before_calls = cpu_ns(target.pid)
    target.call(CALLS)
    hit_ns = (cpu_ns(target.pid) - before_calls) / CALLS
    summary = summary_of(tracer.stop())
    assert summary["hits"] == (0 if "--if" in options else CALLS)
    target.end()
    return Cost(hit_ns, start_ns)


def report(rig: Rig, rounds: int) -> None:
    socket = rig.scratch / "fallback.sock"
    command: Command = [rig.client.with_name("pmud"), "--socket", socket, "--fallback-bpf"]
    daemon = Process(command, "listening", rig.scratch / "fallback.log")
    print("| trace | µs a hit | with the fallback | ratio | ms to start | with the fallback |")
    print("|---|--:|--:|--:|--:|--:|")
    for trace in TRACES:
        usual, fallback = [], []
        for _ in range(rounds):
            usual.append(measure(rig, rig.daemon, rig.scratch / "pmud.sock", trace))
            fallback.append(measure(rig, daemon, socket, trace))
        ratio = median(slow.hit_ns / quick.hit_ns for quick, slow in zip(usual, fallback))
        hits = [median(cost.hit_ns for cost in costs) / 1e3 for costs in (usual, fallback)]
        starts = [median(cost.start_ns for cost in costs) / 1e6 for costs in (usual, fallback)]
        print(
            f"| `{trace}` | {hits[0]:.2f} | {hits[1]:.2f} | {ratio:.2f} "
            f"| {starts[0]:.0f} | {starts[1]:.0f} |",
            flush=True,
        )
    daemon.stop()
