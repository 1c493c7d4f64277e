"""What call trees, --under and pairs cost, beside uftrace and beside pmud's plainer traces."""

import re
import subprocess
import time
from pathlib import Path
from statistics import median

from processes import Command, Hot, output_of
from rig import Rig

QUERY = """create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 50000)
insert into t select i, i * i % 97 from n; create index x on t(b); select sum(b) from t"""
ENGINES: dict[str, list[str]] = {"uprobe": [], "patch": ["--fast"]}
# In hot.c, `loop` makes every call of `roomy`, and `even` is never called.
TRACES: dict[str, list[str]] = {
    "`stat`": [],
    "`stat --under`, a kept hit": ["--under", "loop"],
    "`stat --under`, a rejected hit": ["--under", "even"],
    "`stat -r`": ["-r"],
    "`stat f --until f`": ["--until", "roomy"],
}


def seconds_of(commands: list[Command]) -> tuple[float, str]:
    """Also returns what the last command wrote to stderr."""
    start = time.monotonic()
    done = [subprocess.run(one, capture_output=True, text=True, check=True) for one in commands]
    return time.monotonic() - start, done[-1].stderr


def report_trees(rig: Rig, rounds: int) -> None:
    program = rig.scratch / "queries"
    source = Path(__file__).parent.parent / "programs/queries.c"
    output_of(["cc", "-O2", source, "-l:libsqlite3.a", "-lm", "-o", program])
    data: Command = ["-d", rig.scratch / "uftrace.data"]
    tree: Command = [rig.client, "probe", f"{program}:*", "--fast", "--format", "tree"]
    ways: dict[str, list[Command]] = {
        "`uftrace record`, then `graph`": [
            ["uftrace", "record", "-P", ".", "--no-libcall", "--no-event", *data, program, QUERY],
            ["uftrace", "graph", *data],
        ],
        "`--fast --format tree`": [[*tree, "--", program, QUERY]],
        "the same with `--max-stack 0`": [[*tree, "--max-stack", "0", "--", program, QUERY]],
    }
    print("| a tree of all of SQLite | seconds | × uftrace | calls |\n|---|--:|--:|---|")
    peer_seconds = 0.0
    for name, commands in ways.items():
        runs = [seconds_of(commands) for _ in range(min(rounds, 3))]
        seconds = median(run[0] for run in runs)
        peer_seconds = peer_seconds or seconds
        counts = " ".join(re.findall(r"[0-9,]+ samples, [0-9,]+ lost", runs[-1][1]))
        print(f"| {name} | {seconds:.2f} | {seconds / peer_seconds:.2f} | {counts} |")


def hit_ns(rig: Rig, options: list[str], rounds: int) -> float:
    target = Hot(rig.hot, "roomy")
    tracer = rig.start([rig.client, "stat", f"{rig.hot}:roomy", "-p", str(target.pid), *options])
    ns = median(target.call(1_000_000 if "--fast" in options else 20_000) for _ in range(rounds))
    tracer.stop()
    target.end()
    return ns


def report(rig: Rig, rounds: int) -> None:
    report_trees(rig, rounds)
    print(f"\n| ns a hit | {' | '.join(ENGINES)} |\n|---|--:|--:|")
    for name, options in TRACES.items():
        costs = [hit_ns(rig, engine + options, rounds) for engine in ENGINES.values()]
        print(f"| {name} | {' | '.join(f'{ns:.0f}' for ns in costs)} |")
    print(flush=True)
