"""What --fast costs, beside uftrace."""

import re
import shutil
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Callable, Iterator

import patch_details
from hit_cost import Run
from processes import Command, Hot, Process, cpu_ns, megabytes, output_of, summary_of
from rig import Rig

CALLS = 3_000_000
QUERY = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 30000)
select count(distinct printf('row %d', i * 7919 % 1000)) from n;"""
SQLITE: Command = ["sqlite3", "-init", "/dev/null", ":memory:", QUERY]
CALLING_THREADS = 14


def uftrace(rig: Rig, pattern: str) -> Command:
    data = rig.scratch / "uftrace.data"
    shutil.rmtree(data, ignore_errors=True)
    return ["uftrace", "record", "--no-libcall", "--no-event", "-d", data, "-P", pattern]


def uftrace_calls(rig: Rig) -> int:
    table = output_of(["uftrace", "report", "-d", rig.scratch / "uftrace.data", "-f", "call"])
    return sum(int(calls) for calls in re.findall(r"^ +(\d+) ", table, re.MULTILINE))


def untraced(rig: Rig) -> Run:
    target = Hot(rig.hot, "roomy")
    ns = target.call(CALLS)
    target.end()
    return Run(ns)


def under_uftrace(rig: Rig) -> Run:
    target = Hot(rig.hot, "roomy", uftrace(rig, "roomy"))
    ns = target.call(CALLS)
    target.end()
    return Run(ns, uftrace_calls(rig))


def under_pmud(words: str, rig: Rig) -> Run:
    target = Hot(rig.hot, "roomy")
    output = rig.scratch / "fast.out"
    output.unlink(missing_ok=True)
    command: Command = [rig.client, *words.split(), "--fast", f"{rig.hot}:roomy", "-o", output]
    tracer = rig.start([*command, "-p", str(target.pid)])
    before = cpu_ns(rig.daemon.pid)
    ns = target.call(CALLS)
    said = tracer.stop()
    daemon_ns = cpu_ns(rig.daemon.pid) - before
    target.end()
    summary = re.search(r"([\d,]+) samples", said + output.read_text(errors="replace"))
    assert summary is not None
    return Run(ns, int(summary[1].replace(",", "")), None, daemon_ns)


UFTRACE = "uftrace `record -P`, a call"
CONTENDERS: dict[str, Callable[[Rig], Run]] = {
    UFTRACE: under_uftrace,
    "a counted hit: `stat`": partial(under_pmud, "stat"),
    "a recorded hit: `record`": partial(under_pmud, "record --max-stack 0"),
    "a call into a histogram: `stat -r`": partial(under_pmud, "stat -r"),
    "a recorded call: `record -r`": partial(under_pmud, "record -r --max-stack 0"),
    "a hit that `--if` rejects by an integer": partial(under_pmud, "probe --if arg0==12345"),
}


def report_calls(rig: Rig, rounds: int) -> None:
    added: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    runs: dict[str, list[Run]] = {name: [] for name in CONTENDERS}
    for _ in range(rounds):
        alone_ns = untraced(rig).ns
        for name, contender in CONTENDERS.items():
            runs[name].append(contender(rig))
            added[name].append(runs[name][-1].ns - alone_ns)
    print("| with `--fast` | added ns | × U | delivered, worst round | daemon's ns |")
    print("|---|--:|--:|--:|--:|")
    for name, own in added.items():
        ratio = median(ns / unit for ns, unit in zip(own, added[UFTRACE]))
        delivered = min(run.delivered or 0 for run in runs[name])
        share = "all" if delivered == CALLS else f"{delivered / CALLS:.0%}"
        if "rejects" in name:
            share = ""
        daemon = [run.daemon_ns / (run.delivered or 1) for run in runs[name] if run.daemon_ns]
        daemon_text = f"{median(daemon):.0f}" if "record" in name and daemon else ""
        print(f"| {name} | {median(own):.0f} | {ratio:.2f} | {share} | {daemon_text} |")
    print(flush=True)


def seconds_of_sqlite(launcher: Command) -> float:
    start = time.perf_counter()
    output_of([*launcher, *SQLITE])
    return time.perf_counter() - start


def report_sqlite(rig: Rig, rounds: int) -> None:
    report = rig.scratch / "sqlite.json"
    stat: Command = ["stat", "--fast", "-r", "libsqlite3:*", "--format", "json", "-o", report, "--"]
    alone, peer, own, cold = [], [], [], []
    for _ in range(rounds):
        alone.append(seconds_of_sqlite([]))
        peer.append(seconds_of_sqlite([*uftrace(rig, ".@libsqlite3"), "--force"]))
        # Without a socket, the client starts a daemon of its own.
        cold.append(seconds_of_sqlite(["env", "-u", "PMUD_SOCKET", rig.client, *stat]))
        own.append(seconds_of_sqlite([rig.client, *stat]))
    summary = summary_of(report.read_text())
    patched = summary["engines"]["patch"]["hits"] / summary["hits"]
    calls = f"{summary['hits']:,}, {patched:.1%} by patch, {summary['lost']} lost"
    print("| every function of libsqlite3 | s | × uftrace | calls |\n|---|--:|--:|---|")
    for name, seconds, seen in [
        ("untraced", alone, ""),
        ("uftrace `record -P`", peer, f"{uftrace_calls(rig):,}"),
        ("pmud `stat --fast -r`", own, calls),
        ("... with no daemon running", cold, ""),
    ]:
        ratio = median(mine / theirs for mine, theirs in zip(seconds, peer))
        print(f"| {name} | {median(seconds):.2f} | {ratio:.2f} | {seen} |")
    print(flush=True)


def redis_rate(socket: str, pipeline: int) -> float:
    requests = str(100_000 * min(pipeline, 8))
    load = ["-t", "set,get", "-n", requests, "-P", str(pipeline)]
    table = output_of(["redis-benchmark", "-s", socket, "--csv", *load])
    rates = [float(rate) for rate in re.findall(r'^"[GS]ET","([\d.]+)"', table, re.MULTILINE)]
    return len(rates) / sum(1 / rate for rate in rates)


def start_redis(rig: Rig) -> tuple[Process, Path, str]:
    """Runs a copy of the server. Also returns that copy, and the socket."""
    program = rig.scratch / "redis-server"
    if not program.exists():
        shutil.copy(shutil.which("redis-server") or "", program)
    socket = str(rig.scratch / "redis.sock")
    options = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", str(rig.scratch)]
    return rig.start([program, *options], "eady to accept"), program, socket


def redis_figures(rig: Rig, rounds: int) -> Iterator[tuple[str, str]]:
    server, program, socket = start_redis(rig)
    stat: Command = [rig.client, "stat", "--fast", "-r", f"{program}:*Command", "--format", "json"]
    for pipeline in (1, 16):
        ratios = []
        for _ in range(rounds):
            alone = redis_rate(socket, pipeline)
            tracer = rig.start([*stat, "-p", str(server.pid)])
            ratios.append(redis_rate(socket, pipeline) / alone)
            summary = summary_of(tracer.stop())
            assert summary["lost"] == 0 and summary["engines"]["uprobe"]["hits"] == 0
        functions = summary["engines"]["patch"]["functions"]
        how = "one request at a time" if pipeline == 1 else f"pipelines of {pipeline}"
        yield f"Redis's throughput with {functions} functions timed, {how}", f"{median(ratios):.1%}"
    server.stop()


def crowd_figures(rig: Rig, rounds: int) -> Iterator[tuple[str, str]]:
    pauses: dict[str, list[float]] = {"patching": [], "unpatching": []}
    memory: dict[str, list[float]] = {"stat": [], "record": []}
    for _ in range(rounds):
        for name, grown in memory.items():
            target = Hot(rig.crowded, "")
            command: Command = [rig.client, name, "--fast", "-r", "libsqlite3:*"]
            target.call(0)
            tracer = rig.start([*command, "-p", str(target.pid), "-o", rig.scratch / name])
            pauses["patching"].append(target.call(0))
            before = megabytes(target.pid, "VmRSS")
            target.call(50_000)
            grown.append((megabytes(target.pid, "VmRSS") - before) / CALLING_THREADS)
            time.sleep(0.2)  # The daemon reads the last of the calls.
            target.call(0)
            tracer.stop()
            pauses["unpatching"].append(target.call(0))
            target.end()
    for name, own in pauses.items():
        yield f"longest pause of 16 threads, {name} 1,369 functions", f"{median(own) / 1000:.1f} ms"
    for name, own in memory.items():
        yield f"memory for each thread that has hits, `{name} -r`", f"{median(own):.2f} MB"


def report(rig: Rig, rounds: int) -> None:
    print(output_of(["uftrace", "--version"]).split(" (")[0], end="\n\n")
    report_calls(rig, rounds)
    patch_details.report(rig, rounds)
    report_sqlite(rig, rounds)
    print("| with `--fast` | value |\n|---|--:|")
    for figures in (redis_figures, crowd_figures):
        for figure, value in figures(rig, rounds):
            print(f"| {figure} | {value} |", flush=True)
    print()
