"""Runs clang-tidy on each source file of a build, except those that have passed as they are now.

Usage: tidy.py BUILD_FOLDER ARM64_BUILD_FOLDER CACHE_FOLDER, from the project's root. Of the second
build it takes the files that the first lacks.

A result is keyed by the content of the file and of all that it includes, by its flags, and by
clang-tidy's version and settings. The checkout's path is left out, so checkouts share results.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

GCC_ONLY_FLAGS = {"-freorder-blocks-and-partition"}
ROOT = Path.cwd()


@dataclass
class Unit:
    source: Path
    flags: list[str]
    inputs: list[Path]


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def included_files(build: Path) -> dict[str, list[Path]]:
    """By object file, as the compiler told Ninja."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    found = {}
    for block in listing.strip().split("\n\n"):
        head, *paths = block.splitlines()
        found[head.split(":")[0]] = [build / path.strip() for path in paths]
    return found


def units_of(build: Path, *more_flags: str) -> dict[Path, Unit]:
    included = included_files(build)
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.suffix in (".c", ".cc") and not source.is_relative_to(build):
            words = shlex.split(entry["command"])
            end = words.index("-o")
            flags = [word for word in words[1:end] if word not in GCC_ONLY_FLAGS]
            flags += [*more_flags, "-Wno-unknown-warning-option"]
            units[source] = Unit(source, flags, included.get(words[end + 1], []))
    bpf_flags = (build / "bpf_flags.txt").read_text().splitlines()
    for source in ROOT.glob("bpf/*.bpf.c"):
        units[source] = Unit(source, bpf_flags, [source, *source.parent.glob("*.h")])
    return units


def check(unit: Unit, version: str, cache: Path) -> bool:
    settings = [path for folder in unit.source.parents for path in folder.glob(".clang-tidy")]
    contents = sorted(digest(path) for path in unit.inputs + settings)
    key = " ".join([version, *unit.flags, *contents]).replace(str(ROOT), "")
    passed = cache / hashlib.sha256(key.encode()).hexdigest()
    if passed.exists():
        return True
    command = ["clang-tidy", "--quiet", str(unit.source), "--", *unit.flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    if unit.inputs:  # one that has not been built has no known inputs
        passed.touch()
    return True


def main() -> int:
    build, arm64_build, cache = (Path(argument).resolve() for argument in sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["clang-tidy", "--version"], text=True).splitlines()[0]
    units = units_of(arm64_build, "--target=aarch64-linux-gnu") | units_of(build)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda unit: check(unit, version, cache), units.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
