"""What tracing adds to the host's time for an OpenCL launch."""

import subprocess
from pathlib import Path
from statistics import median
from typing import Optional

from processes import Command, Hot, output_of, summary_of
from rig import Rig

LAUNCHES = 10_000
FUNCTION = "clEnqueueNDRangeKernel"
FLOOR = "empty programs on the entry and a uretprobe"
ROWS = {
    "untraced": None,
    FLOOR: None,
    "pmud `opencl`": "",
    "pmud `opencl --stack`": "--stack",
}


def floor_command(rig: Rig, target: Hot) -> Command:
    """On the very instruction that pmud probes."""
    spec = f"libOpenCL:{FUNCTION}"
    explain: Command = [rig.client, "explain", spec, "--uretprobe", "-p", str(target.pid)]
    sites = output_of([*explain, "--format", "json"]).splitlines()
    site = summary_of(next(line for line in sites if '"type":"site"' in line))
    offset = int(site["file_offset"], 16)
    return [rig.floor, site["module"], str(target.pid), str(offset), f"r{offset}"]


def measure(rig: Rig, target: Hot, name: str, options: Optional[str]) -> float:
    if options is None and name != FLOOR:
        return target.call(LAUNCHES)
    output = rig.scratch / "launches.json"
    command: Command = [rig.client, "opencl", "-p", str(target.pid), "--format", "json", "-o"]
    tracer = rig.start(
        floor_command(rig, target) if options is None else [*command, output, *options.split()]
    )
    ns = target.call(LAUNCHES)
    tracer.stop()
    assert options is None or output.read_text().count(f'"call":"{FUNCTION}"') == LAUNCHES
    return ns


def with_layer(rig: Rig, program: Path) -> float:
    command: Command = [rig.client, "opencl", "--device-time", "-o", "/dev/null", "--", program]
    done = subprocess.run([*command, "time"], input=b"%d\n" % LAUNCHES, capture_output=True)
    return float(done.stdout.split()[-1])


def report(rig: Rig, rounds: int) -> None:
    target = Hot(rig.opencl, "time")
    target.call(LAUNCHES)
    runs = []
    for _ in range(rounds):
        run = {name: measure(rig, target, name, options) for name, options in ROWS.items()}
        runs.append(run | {"pmud `opencl --device-time`": with_layer(rig, rig.opencl)})
    target.end()

    print("| a launch | µs | added µs | × floor's added |\n|---|--:|--:|--:|")
    for name in runs[0]:
        added = [run[name] - run["untraced"] for run in runs]
        ratio = median(own / (run[FLOOR] - run["untraced"]) for own, run in zip(added, runs))
        cells = f"{median(added) / 1000:.2f} | {ratio:.2f}" if name != "untraced" else " | "
        print(f"| {name} | {median(run[name] for run in runs) / 1000:.2f} | {cells} |")
    print(flush=True)
