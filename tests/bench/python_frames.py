"""What a hit with 20 Python frames costs, beside one with 20 native frames."""

import os
from pathlib import Path
from statistics import median

from processes import Command, Hot, output_of
from rig import Rig

# It answers as hot.c does. With the module and `loop`, the functions make 20 frames. Python 3.11
# gives a function a version only once its caller has run several times, which "warm" arranges.
FUNCTIONS = "".join(f"def f{n}(calls):\n    return f{n + 1}(calls)\n" for n in range(18))
SCRIPT = f"""
import sys, time, witness
def loop(calls):
    start = time.perf_counter_ns()
    witness.repeat(calls)
    return (time.perf_counter_ns() - start) / max(calls, 1)
{FUNCTIONS}
f18 = loop
print("ready", flush=True)
for line in sys.stdin:
    for _ in range(100 if sys.argv[1] == "warm" else 0):
        f0(0)
    print(f0(int(line.split()[0])), flush=True)
"""
ENGINES: dict[str, tuple[list[str], int]] = {
    "uprobe": ([], 50_000),
    "`--fast`": (["--fast"], 300_000),
}


def hit_ns(rig: Rig, target: Hot, spec: str, engine: str) -> float:
    options, calls = ENGINES[engine]
    recording = rig.scratch / "python.pmud"
    recording.unlink(missing_ok=True)
    command: Command = [rig.client, "record", spec, "-p", str(target.pid), "-o", recording]
    tracer = rig.start([*command, "-e", "none", *options])
    # These have the daemon learn the unwind rules.
    target.call(100)
    target.call(calls // 10)
    ns = target.call(calls)
    tracer.stop()
    target.end()
    assert rig.complete_samples(recording.name) >= calls
    return ns


def build_witness(python: str, folder: Path) -> None:
    source = Path(__file__).parent.parent / "python/witness.c"
    ask = "import sysconfig; print(sysconfig.get_config_var('INCLUDEPY'))"
    include = output_of([python, "-c", ask]).strip()
    folder.mkdir()
    output_of(["cc", "-O2", "-shared", "-fPIC", "-I", include, source, "-o", folder / "witness.so"])
    (folder / "hot.py").write_text(SCRIPT)


def report(rig: Rig, rounds: int) -> None:
    """$PMUD_BENCH_PYTHONS may name further interpreters."""
    rows: dict[str, tuple[Path, str, Command, str]] = {
        "20 native frames": (rig.hot, "plain", [], f"{rig.hot}:plain")
    }
    for python in ["/usr/bin/python3", *os.environ.get("PMUD_BENCH_PYTHONS", "").split()]:
        name = output_of([python, "--version"]).strip()
        folder = rig.scratch / name.replace(" ", "")
        build_witness(python, folder)
        mark = f"{folder}/witness.so:mark"
        script = folder / "hot.py"
        rows[f"20 frames of {name}"] = (script, "warm", [python], mark)
        if name.startswith("Python 3.11"):
            rows["... whose functions have hardly run"] = (script, "cold", [python], mark)

    costs: dict[tuple[str, str], list[float]] = {}
    for _ in range(rounds):
        for engine in ENGINES:
            for name, (program, argument, launcher, spec) in rows.items():
                ns = hit_ns(rig, Hot(program, argument, launcher), spec, engine)
                costs.setdefault((name, engine), []).append(ns)

    print("| `record` | " + " | ".join(f"{engine}, µs | × native" for engine in ENGINES) + " |")
    print("|---|--:|--:|--:|--:|")
    for name in rows:
        cells = []
        for engine in ENGINES:
            own, native = costs[name, engine], costs["20 native frames", engine]
            ratio = median(one / other for one, other in zip(own, native))
            cells.append(f"{median(own) / 1000:.2f} | {ratio:.2f}")
        print(f"| {name} | {' | '.join(cells)} |")
    print(flush=True)
