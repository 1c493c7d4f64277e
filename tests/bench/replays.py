"""How the time and the memory of a replay grow with its samples."""

import subprocess
import time
from pathlib import Path
from statistics import median

from processes import Command, output_of, seconds_for
from rig import Rig

SIZES = (1_000_000, 10_000_000)
VIEWS = {
    "`folded`": ("hot", "--format folded"),
    "`stat`": ("hot", "--format stat"),
    "`flamegraph`": ("hot", "--format flamegraph"),
    "`perf`": ("hot", "--format perf"),
    "`perfetto`": ("hot", "--format perfetto"),
    "`stat` with `--if`": ("hot", "--format stat --if cpu<99&&comm=='hot'"),
    "`flamegraph` of sqlite3's calls": ("sqlite", "--format flamegraph"),
    "`pprof` of sqlite3's calls": ("sqlite", "--format pprof"),
}
ROUND = """create table t(a, b); with recursive c(x) as (select 1 union all select x + 1 from c
where x < 200) insert into t select x, hex(randomblob(20)) from c; create index i on t(b);
select count(*), max(b) from t group by a % 3; drop table t;
"""


def record(rig: Rig, samples: int) -> None:
    rig.record_plain_calls(samples, f"hot-{samples}")

    script = rig.scratch / "rounds.sql"
    script.write_text(ROUND * (samples // 1000))
    command: Command = [rig.client, "record", "libc:malloc", "libc:free", "--uretprobe"]
    options: Command = ["-n", str(samples), "-o", rig.scratch / f"sqlite-{samples}"]
    output_of([*command, *options, "--", "sqlite3", ":memory:", f".read {script}"])
    assert rig.complete_samples(f"sqlite-{samples}") == samples


def replay(rig: Rig, recording: Path, options: str) -> tuple[float, float]:
    """Its seconds, and its peak in megabytes."""
    peak = rig.scratch / "peak"
    command: Command = ["time", "-f", "%M", "-o", peak, rig.client, "replay", recording]
    start = time.perf_counter()
    nowhere = subprocess.DEVNULL
    subprocess.run([*command, *options.split()], stdout=nowhere, stderr=nowhere, check=True)
    return time.perf_counter() - start, int(peak.read_text()) / 1024


def report(rig: Rig, rounds: int) -> None:
    for samples in SIZES:
        record(rig, samples)
    data = rig.scratch / "perf.data"  # the last run of hit_cost, with DWARF stacks
    script: Command = ["perf", "script", "-i", data, "--no-inline"]
    perf_rate = len(output_of([*script, "-F", "tid"]).splitlines()) / seconds_for(script)

    print("| replay | 1 million, s | 10 million, s | ratio | peak MB | rate, × `perf script` |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (program, options) in VIEWS.items():
        runs = [
            [replay(rig, rig.scratch / f"{program}-{samples}", options) for samples in SIZES]
            for _ in range(min(rounds, 3))
        ]
        small, large = (median(run[size][0] for run in runs) for size in (0, 1))
        peaks = ", ".join(f"{max(run[size][1] for run in runs):.1f}" for size in (0, 1))
        cells = f"{small:.2f} | {large:.2f} | {large / small:.1f} | {peaks}"
        print(f"| {name} | {cells} | {SIZES[1] / large / perf_rate:,.0f} |", flush=True)
    print()
