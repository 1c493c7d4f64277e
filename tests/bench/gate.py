"""How often `diff --fail-if` is right, on pairs of recordings that are each made afresh."""

import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from processes import Command, output_of
from rig import Rig

PAIRS = 100
CALLS = 1000
RULE = "p50 > +10%"
RULE_BROKEN = 4
# The later run's work, as a percentage of the earlier one's.
ROWS = {"unchanged": 100, "30% slower": 130}


def record(rig: Rig, program: Path, percent: int, name: str) -> Path:
    path = rig.scratch / name
    path.unlink(missing_ok=True)
    specs = [f"{program}:sort_numbers", f"{program}:count_up"]
    output_of([rig.client, "record", *specs, "-r", "-o", path, "--", program, str(percent),
               str(CALLS)])
    return path


def judge(rig: Rig, before: Path, after: Path) -> Counter[str]:
    command: Command = [rig.client, "diff", before, after, "--fail-if", RULE, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, RULE_BROKEN):
        raise RuntimeError(f"{command} failed: {done.stderr}")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    verdicts = [line["verdict"] for line in lines if line["type"] == "check"]
    medians_rose = [line["after"]["duration_ns"]["p50"] > 1.1 * line["before"]["duration_ns"]["p50"]
                    for line in lines if line["type"] == "diff"]
    return Counter({"failed": done.returncode == RULE_BROKEN,
                    "both": verdicts == ["failed", "failed"],
                    "undecided": "within-noise" in verdicts,
                    "medians": any(medians_rose),
                    "both medians": all(medians_rose)})


def report(rig: Rig) -> None:
    program = Path(shutil.copy(rig.steady, rig.scratch))
    counts: dict[str, Counter[str]] = {name: Counter() for name in ROWS}
    # The rows take turns, so that both meet the same neighbours.
    for _ in range(PAIRS):
        for name, percent in ROWS.items():
            before = record(rig, program, 100, "before.pmud")
            after = record(rig, program, percent, "after.pmud")
            counts[name].update(judge(rig, before, after))

    print(f"| `{RULE}`, {PAIRS} pairs | passed | failed | both functions failed | said undecided "
          "| a plain median rose by 10% | both did |\n|---|--:|--:|--:|--:|--:|--:|")
    for name, count in counts.items():
        cells = [PAIRS - count["failed"], count["failed"], count["both"], count["undecided"],
                 count["medians"], count["both medians"]]
        print(f"| {name} | {' | '.join(str(int(cell)) for cell in cells)} |")
    print(flush=True)
