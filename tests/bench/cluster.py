"""How the time and the memory of kubectl pmud grow with the samples of 100 nodes.

A stand-in for kubectl plays one recording on every node, as fast as it is read. So all nodes have
samples of the same times, and the merge changes from one node to the next at every sample.
"""

import json
import os
import subprocess
from pathlib import Path
from statistics import median

from processes import Command, cpu_ns
from rig import Rig

NODES = 100
SIZES = (20_000, 200_000)  # The samples of each node.
# Each has its words for kubectl pmud, and those for a replay of the same samples.
VIEWS = {
    "`probe --format folded`": ("probe --format folded", "--format folded"),
    "`probe --format perf`": ("probe --format perf -o /dev/null", "--format perf -o /dev/null"),
    "`record`": ("record -o -", "--format folded"),
}


def describe_cluster(rig: Rig, recording: Path) -> dict[str, str]:
    """Returns the environment in which kubectl is the stand-in."""
    nodes = {f"node-{number}": {"recording": str(recording)} for number in range(NODES)}
    kinds = (("default", "app=web"), ("pmud", "app.kubernetes.io/name=pmud"))
    pods = [{"namespace": namespace, "name": f"{namespace}-{node}", "node": node, "label": label}
            for node in nodes for namespace, label in kinds]
    description = rig.scratch / "cluster.json"
    description.write_text(json.dumps({"pods": pods, "nodes": nodes}))
    (rig.scratch / "kubectl").unlink(missing_ok=True)
    (rig.scratch / "kubectl").symlink_to(Path(__file__).parents[1] / "cluster/stand_in_kubectl.py")
    return os.environ | {"PATH": str(rig.scratch), "STAND_IN_CLUSTER": str(description)}


def cost_of(rig: Rig, command: Command, environment: dict[str, str],
            samples: int) -> tuple[float, float]:
    """Its own CPU seconds, without those of the stand-ins, and its peak in megabytes."""
    log = rig.scratch / "merge.log"
    with log.open("w") as errors:
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL,
                                   stderr=errors)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    seconds = cpu_ns(process.pid) / 1e9
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and f" {samples:,} samples, 0 lost" in log.read_text(), log.read_text()
    return seconds, usage.ru_maxrss / 1024


def report(rig: Rig, rounds: int) -> None:
    recordings = [rig.record_plain_calls(samples, f"node-{samples}") for samples in SIZES]
    plugin = rig.client.with_name("kubectl-pmud")
    print("| 100 nodes | 2 million, CPU s | 20 million, CPU s | ratio | peak MB | × `replay` |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (live, replayed) in VIEWS.items():
        # The recordings have ended by themselves, as -d would explain.
        command: Command = [plugin, *live.split(), "hot:plain", "-l", "app=web", "-d", "1ms"]
        seconds, peaks = [], []
        for samples, recording in zip(SIZES, recordings):
            environment = describe_cluster(rig, recording)
            runs = [cost_of(rig, command, environment, NODES * samples)
                    for _ in range(min(rounds, 3))]
            seconds.append(median(run[0] for run in runs))
            peaks.append(f"{max(run[1] for run in runs):.0f}")
        replay: Command = [rig.client, "replay", *[recordings[1]] * NODES, *replayed.split()]
        peer_seconds, _ = cost_of(rig, replay, environment, NODES * SIZES[1])
        small, large = seconds
        cells = f"{small:.2f} | {large:.2f} | {large / small:.1f} | {', '.join(peaks)}"
        print(f"| {name} | {cells} | {large / peer_seconds:.1f} |", flush=True)
    print()
