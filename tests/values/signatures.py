"""Checks that each value that pmud shows of random signatures is right, or null with a reason.

    signatures.py make FOLDER [--full] [--arm64 SYSROOT] [--seed N] [--only GLOB]
    signatures.py check BUILD_FOLDER FOLDER     inside scripts/isolate

The two steps are apart so that a guest can check what this machine has built. With --full there are
more compilers, options and functions, and $PMUD_NEWEST_GO and $PMUD_RECENT_RUST name two of those.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from client_runner import ENGINES, Sample, run_client, samples_in
from generator import Generator
from generator_c import CGenerator, CxxGenerator
from generator_go import GoGenerator
from generator_rust import RustGenerator

GENERATORS: dict[str, type[Generator]] = {
    "c": CGenerator, "cc": CxxGenerator, "go": GoGenerator, "rs": RustGenerator,
}
SPECS = {
    "c": ["f[0-9]*"], "cc": ["f[0-9]*"], "go": ["main.f*", "main.Receiver.f*"], "rs": ["p::f*"],
}
# Null is always allowed, so without this a pmud that showed nothing would pass.
MOST_NULL_SHARE = 0.5
# A probe has at most 48 values, and leaves out the rest with a notice.
NEARLY_ALL_FIELDS = 36
IN_CONTENTS = "it is in contents"


def compilers(is_full: bool, sysroot: str | None) -> dict[str, list[str]]:
    """Each name begins with the extension of its source."""
    prefix = "aarch64-linux-gnu-" if sysroot else ""
    clang = ["clang", "-g", "-w"] + (["--target=aarch64-linux-gnu"] if sysroot else [])
    cxx = ["--driver-mode=g++", "-std=c++20"]
    go = ["env", "CGO_ENABLED=0"] + (["GOARCH=arm64"] if sysroot else [])
    rust = ["-g", "--crate-name=p", "--edition=2021"]
    if sysroot:
        rust += ["--target=aarch64-unknown-linux-gnu", "-Clinker=aarch64-linux-gnu-gcc"]
    debian_rust = ["/usr/bin/rustc", *rust] + ([f"--sysroot={sysroot}/usr"] if sysroot else [])
    quick = {
        "c-gcc": [prefix + "gcc", "-g", "-w", "-O2"],
        "go-debian": [*go, "go", "build"],
        "rs-debian-O0": debian_rust,
    }
    if not is_full:
        return quick
    newest_go, recent_rust = os.environ["PMUD_NEWEST_GO"], os.environ["PMUD_RECENT_RUST"]
    full = quick | {
        "c-gcc-O0": [prefix + "gcc", "-g", "-w"],
        "c-clang": [*clang, "-O3"],
        "c-clang-O0": clang,
        "cc-gcc": [prefix + "g++", "-g", "-w", "-O1", "-std=c++20"],
        "cc-clang-O0": clang + cxx,
        "go-debian-O0": [*go, "go", "build", "-gcflags=-N -l"],
        "go-newest": [*go, newest_go, "build"],
        "rs-debian": [*debian_rust, "-O"],
        "rs-recent": [recent_rust, *rust, "-O"],
        "rs-recent-O0": [recent_rust, *rust],
    }
    if not sysroot:
        full["cc-libc++"] = [*clang, *cxx, "-O1", "-stdlib=libc++"]
    return full


def make(options: argparse.Namespace) -> None:
    options.folder.mkdir(parents=True, exist_ok=True)
    for number, (name, command) in enumerate(compilers(options.full, options.arm64).items()):
        if not fnmatch(name, options.only):
            continue
        extension = name.split("-")[0]
        seed = 100 * options.seed + number
        source = options.folder / f"{name}-{seed}.{extension}"
        source.write_text(GENERATORS[extension](seed).program(80 if options.full else 40))
        subprocess.run([*command, "-o", source.with_suffix(""), source], check=True)


@dataclass
class Tally:
    """Counts numbers, strings, empty lists and variants without data."""
    right: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    wrong: list[str] = field(default_factory=list)

    def null_share(self) -> float:
        return self.reasons.total() / (self.right + self.reasons.total() + len(self.wrong))


def count_leaves(value: Any) -> int:
    parts = list(value.values()) if isinstance(value, dict) else value
    return max(1, sum(map(count_leaves, parts))) if isinstance(parts, list) else 1


class Comparison:
    """Holds one sample against what the function printed."""

    def __init__(self, sample: Sample, tally: Tally) -> None:
        self.sample = sample
        self.tally = tally
        self.values = sample.get("args", {}) | {"retval": sample["retval"]}
        self.values |= sample.get("contents", {})
        self.missing = sample.get("missing", {})

    def compare(self, path: str, shown: Any, printed: Any) -> None:
        if shown is None and self.missing.get(path, IN_CONTENTS) != IN_CONTENTS:
            self.tally.reasons[self.missing[path]] += count_leaves(printed)
        elif isinstance(shown, dict) and isinstance(printed, dict) and {*shown} == {*printed}:
            for key in shown:
                self.compare(f"{path}.{key}", shown[key], printed[key])
        elif isinstance(shown, list) and isinstance(printed, list) and len(shown) == len(printed):
            for index, element in enumerate(shown):
                self.compare(f"{path}[{index}]", element, printed[index])
        elif shown == printed and isinstance(shown, bool) == isinstance(printed, bool):
            self.tally.right += 1
        else:
            self.tally.wrong.append(f"{self.sample['probe']}: {path} is {printed}, not {shown}")

    def compare_named(self, name: str, printed: Any) -> None:
        """A small struct is a value for each member."""
        members = [own for own in self.values if own.startswith(name + ".")]
        if name in self.values:
            self.compare(name, self.values[name], printed)
        elif not members and len(self.values) >= NEARLY_ALL_FIELDS:
            self.tally.reasons["a probe has at most 48 values"] += count_leaves(printed)
        elif not members:
            self.tally.wrong.append(f"{self.sample['probe']}: {name} is not shown")
        elif isinstance(printed, dict):
            for key, member in printed.items():
                self.compare_named(f"{name}.{key}", member)
        else:
            for index, member in enumerate(printed if isinstance(printed, list) else [printed]):
                self.compare_named(f"{name}.__{index}", member)

    def compare_call(self, printed: Sample) -> None:
        for name, value in printed["args"].items():
            self.compare_named(name, value)
        if len(printed["results"]) > 1:
            self.compare("results", self.sample.get("results"), printed["results"])
        elif printed["results"]:
            self.compare_named("retval", printed["results"][0])


def check_program(build: Path, source: Path, engine: str) -> Tally:
    program = source.with_suffix("")
    specs = [f"{program}:{spec}" for spec in SPECS[source.suffix[1:]]]
    with tempfile.NamedTemporaryFile("r") as output:
        done = run_client(build, "probe", *specs, "-r", "--args", "-e", "none", "--max-stack", "0",
                          "--format", "json", "-o", output.name, *ENGINES[engine], "--", program)
        assert done.returncode == 0, done.stderr
        samples = samples_in(Path(output.name).read_text())
    calls = [json.loads(line) for line in done.stdout.splitlines()]
    # The SPECs also match closures.
    samples = [own for own in samples if not re.search(r"\.func|\.defer|closure", own["function"])]
    samples.sort(key=lambda sample: int(sample["time_ns"]))
    names = [re.findall(r"\bf\d+", sample["function"])[0] for sample in samples]
    called = [call["function"] for call in calls]
    assert names == called, (source, Counter(names) - Counter(called), done.stderr)
    tally = Tally()
    for sample, call in zip(samples, calls):
        Comparison(sample, tally).compare_call(call)
    return tally


def check(options: argparse.Namespace) -> None:
    sources = [path for path in sorted(options.folder.resolve().glob(options.only)) if path.suffix]
    assert sources, f"{options.folder} has no programs"
    has_failed = False
    for source in sources:
        # Go is never patched.
        for engine in ["uprobe"] if source.suffix == ".go" else ENGINES:
            tally = check_program(options.build, source, engine)
            print(f"{source.stem:18} {engine:7} {tally.right:5} right {len(tally.wrong):3} wrong "
                  f"{tally.reasons.total():5} null ({tally.null_share():.1%})", flush=True)
            for reason, count in tally.reasons.most_common(3):
                print(f"    {count:5} null: {reason}")
            for wrong in tally.wrong[:10]:
                print("    WRONG", wrong)
            if tally.wrong or tally.null_share() > MOST_NULL_SHARE:
                has_failed = True
    sys.exit(1 if has_failed else 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True)
    making, checking = steps.add_parser("make"), steps.add_parser("check")
    making.set_defaults(run=make)
    making.add_argument("--full", action="store_true")
    making.add_argument("--arm64", metavar="SYSROOT")
    making.add_argument("--seed", type=int, default=0)
    checking.set_defaults(run=check)
    checking.add_argument("build", type=Path)
    for step in (making, checking):
        step.add_argument("folder", type=Path)
        step.add_argument("--only", metavar="GLOB", default="*")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
