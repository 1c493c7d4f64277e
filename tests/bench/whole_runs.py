"""Start-up, stopping, replay and memory. Each function yields rows of a figure and its value."""

import json
import shutil
import subprocess
import time
from statistics import median
from typing import Iterator

from processes import Command, Hot, children_of, megabytes, present, seconds_for
from rig import Rig

Rows = Iterator[tuple[str, str]]
PING = "ping -6 -c 1 ::1"


def idle_memory(rig: Rig, when: str) -> Rows:
    time.sleep(0.5)  # for the last session's programs to be unloaded
    helpers = sum(megabytes(pid, "VmRSS") for pid in children_of(rig.daemon.pid))
    own = megabytes(rig.daemon.pid, "VmRSS")
    yield f"idle daemon, {when}", f"{own:.0f} MB, and {helpers:.0f} MB in its symbolizer"


def ping_example(rig: Rig, rounds: int) -> Rows:
    ours: Command = [rig.client, "probe", "libc:inet_pton", "--", *PING.split()]
    script = "uprobe:libc:inet_pton { print(ustack); }"
    theirs: Command = [rig.bpftrace, "-e", script, "-c", f"{shutil.which('ping')}{PING[4:]}"]
    seconds_for(ours)
    pairs = [(seconds_for(ours), seconds_for(theirs)) for _ in range(rounds)]
    yield "the ping example, warm daemon", f"{median(p[0] for p in pairs) * 1000:.0f} ms"
    ratio = median(slow / fast for fast, slow in pairs)
    yield "... bpftrace", f"{median(p[1] for p in pairs) * 1000:.0f} ms, {ratio:.1f} × as long"


def many_probes(rig: Rig, rounds: int) -> Rows:
    """On a running process, so that each breakpoint is really written and removed."""
    attaches, stops = [], []
    for _ in range(rounds):
        target = subprocess.Popen([rig.many, "wait"], stdin=subprocess.PIPE)
        start = time.perf_counter()
        tracer = rig.start([rig.client, "stat", f"{rig.many}:many_*", "-p", str(target.pid)])
        attached = time.perf_counter()
        assert "5,000 functions" in tracer.stop()
        attaches.append(attached - start)
        stops.append(time.perf_counter() - attached)
        target.communicate()
    yield "5,000 probes: attach", f"{median(attaches) * 1000:.0f} ms"
    yield "5,000 probes: stop", f"{median(stops) * 1000:.0f} ms"


def steady_rate(rig: Rig) -> Rows:
    target = Hot(rig.hot, "plain")
    tracer = rig.record(target, "plain", [], "steady.pmud")
    target.call(100_000, per_second=20_000)
    tracer.stop()
    target.end()
    arrived = rig.complete_samples("steady.pmud")
    yield "20,000 hits a second, 20 frames, default counters", f"{arrived:,} of 100,000 complete"


def longest_wait(rig: Rig) -> Rows:
    target = Hot(rig.hot, "plain")
    command: Command = [rig.client, "probe", f"{rig.hot}:plain", "-p", str(target.pid)]
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, "--format", "json"], stdout=pipe, stderr=pipe) as client:
        while b"attached" not in present(client.stderr).readline():
            assert client.poll() is None
        waits = []
        for _ in range(40):
            target.call(1)
            sample = json.loads(present(client.stdout).readline())
            waits.append(time.monotonic_ns() - sample["time_ns"])
        target.end()
        client.communicate()
    yield "from a lone hit to its line, longest of 40", f"{max(waits) / 1e6:.0f} ms"


def long_run(rig: Rig) -> Rows:
    target = Hot(rig.hot, "plain")
    tracer = rig.record(target, "plain", ["-e", "none"], "10M.pmud")
    heaps = []
    for calls in (100_000, 900_000, 9_000_000):
        target.call(calls)
        heaps.append(f"{megabytes(rig.daemon.pid, 'RssAnon'):.1f}")
    tracer.stop()
    target.end()
    yield "daemon's heap after 0.1, 1 and 10 million hits", f"{', '.join(heaps)} MB"
    yield "... complete samples", f"{rig.complete_samples('10M.pmud'):,}"
