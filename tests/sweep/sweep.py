"""Builds a corpus with many compilers and options, and holds pmud's promises against each program.

Usage: sweep.py BUILD_FOLDER [GLOB], inside scripts/isolate. GLOB chooses builds by their names.

For each program, every site that pmud would probe must be where objdump has an instruction. Then
every function is traced, with and without -r. The program must print what it prints untraced, and
no call may be reported as unwound unless something really unwinds it.
"""

import fnmatch
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from corpus import Build, all_builds

Record = dict[str, Any]

# The functions whose frames are really left without a return.
REALLY_UNWOUND = {
    "c": None,
    # Its library asks dlsym for a symbol, which in a static program fails by a longjmp.
    "rust": r"^(dlsym_doit|_dl_sym|do_sym|_dl_lookup_symbol_x|_dl_signal_exception|__longjmp)$",
    # The exception passes over these.
    "c++": r"Throw|__cxa_throw|_Unwind_",
    # The scheduler jumps from one stack to another, and a signal handler returns by a system call.
    "go": r"^(runtime\.)?(schedule|execute|gogo|mcall|park_m|mstart1|goexit[01]|gosched_m"
    r"|goschedImpl|gopreempt_m|preemptPark|newstack|morestack\w*|exitsyscall(0|NoP)"
    r"|asyncPreempt2\.func1|sigreturn\w*|__restore_rt)(\.abi0)?$",
}
# Exact counts, by the name of the corpus's source.
EXPECTED_CALLS = {
    "corpus.c": {"main": 1, "median": 1, "run_threaded": 1},
    "corpus.cc": {"main": 1},
    "corpus.go": {"main.main": 1, "main.depth": 1004},
    "cmd/gofmt": {"main.main": 1},
}


def run(command: list[str], **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=900
    )


def instruction_starts(program: Path) -> set[int]:
    listing = run(["objdump", "-d", "-z", "--no-show-raw-insn", str(program)]).stdout
    return {int(start, 16) for start in re.findall(r"^ *([0-9a-f]+):\t", listing, re.MULTILINE)}


def check_sites(folder: Path, program: Path) -> Iterator[str]:
    planned = run([str(folder / "tests/planned_sites"), str(program)])
    sites = {int(line, 16) for line in planned.stdout.split()}
    if planned.returncode != 0 or not sites:
        yield f"no site is planned: {planned.stderr}"
    strays = sorted(sites - instruction_starts(program))
    if strays:
        yield f"{len(strays)} of {len(sites)} sites begin no instruction, such as {strays[0]:#x}"


def check_calls(build: Build, rows: list[Record]) -> Iterator[str]:
    may_unwind = REALLY_UNWOUND[build.language]
    for row in rows:
        is_excused = may_unwind is not None and re.search(may_unwind, row["function"])
        if row["ended"].get("unwound") and not is_excused:
            yield f"{row['function']} is reported as unwound"
    counts = {row["function"]: row["count"] for row in rows}
    for source, expected in EXPECTED_CALLS.items():
        for function, count in expected.items():
            if build.sources[0].endswith(source) and counts.get(function) != count:
                yield f"{function} has {counts.get(function)} calls, not {count}"


def check_trace(folder: Path, build: Build, program: Path, options: list[str]) -> Iterator[str]:
    command = [str(program), *build.arguments]
    untraced = run(command)
    report = program.with_suffix(".json")
    stat = [str(folder / "bin/pmuclient"), "stat", f"{program}:*", "--format", "json"]
    traced = run([*stat, *options, "-o", str(report), "--", *command])
    if (traced.returncode, traced.stdout) != (0, untraced.stdout) or not untraced.stdout:
        yield f"with {options}, it ends with {traced.returncode}: {traced.stdout}{traced.stderr}"
        return
    *rows, summary = (json.loads(line) for line in report.read_text().splitlines())
    if summary["hits"] == 0 or summary["lost"] != 0:
        yield f"with {options}, the summary is {summary}"
    if "-r" in options:
        yield from check_calls(build, rows)


def find_faults(folder: Path, build: Build) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / build.name
        built = run([*build.command, "-o", str(program), *build.sources], **build.environment)
        if built.returncode != 0:
            return [f"it does not build: {built.stderr}"]
        faults = list(check_sites(folder, program))
        # A site inside an instruction would corrupt it.
        if not faults:
            faults += check_trace(folder, build, program, [])
            faults += check_trace(folder, build, program, ["-r"])
        return faults


def main() -> int:
    folder = Path(sys.argv[1]).resolve()
    glob = sys.argv[2] if len(sys.argv) > 2 else "*"
    builds = [build for build in all_builds() if fnmatch.fnmatch(build.name, glob)]
    failed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for build, faults in zip(builds, pool.map(lambda one: find_faults(folder, one), builds)):
            print(f"{'FAILED' if faults else 'ok':7}{build.name}", flush=True)
            for fault in faults:
                print(f"       {fault[:2000]}", flush=True)
            failed += bool(faults)
    print(f"sweep: {len(builds) - failed} passed, {failed} failed")
    return 1 if failed or not builds else 0


if __name__ == "__main__":
    sys.exit(main())
