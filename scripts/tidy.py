"""Runs clang-tidy on the sources of a build, except those that have passed as they are now.

Usage: tidy.py BUILD_FOLDER ARM64_BUILD_FOLDER CACHE_FOLDER, from the project's root. Of the second
build it takes only what the first lacks.

Most of clang-tidy's time goes on headers, so the sources that are compiled together are checked
together. A result is keyed by the content of the sources and of all that they include, by their
flags, and by clang-tidy's version and settings. The checkout's path is left out, so checkouts
share results.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

GCC_ONLY_FLAGS = {"-freorder-blocks-and-partition"}
ROOT = Path.cwd()
SETTINGS = ROOT / ".clang-tidy"

Sources = tuple[Path, ...]


@dataclass
class Unit:
    """What one run of the compiler reads."""

    sources: Sources
    flags: list[str]
    inputs: list[Path]


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def included_files(build: Path) -> dict[str, list[Path]]:
    """By object file, as the compiler told Ninja, and without what names the checkout's path."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    found = {}
    for block in listing.strip().split("\n\n"):
        head, *lines = block.splitlines()
        paths = [build / line.strip() for line in lines]
        found[head.split(":")[0]] = [path for path in paths if "CMakeFiles" not in path.parts]
    return found


def sources_in(compiled: Path, build: Path) -> Sources:
    """The project's sources in a compiled file, which may be a unity build's list of includes."""
    if compiled.parent.name == "Unity":
        return tuple(Path(path) for path in re.findall(r'#include "(.*)"', compiled.read_text()))
    if compiled.suffix in (".c", ".cc") and not compiled.is_relative_to(build):
        return (compiled,)
    return ()


def flags_for_clang(gcc_flags: list[str]) -> list[str]:
    flags = [flag for flag in gcc_flags if flag not in GCC_ONLY_FLAGS]
    # Clang cannot read GCC's precompiled header, and a source must compile without it.
    if "-Winvalid-pch" in flags:
        start = flags.index("-Winvalid-pch")
        del flags[start:start + 3]  # with the -include and its file
    return [*flags, "-Wno-unknown-warning-option"]


def units_of(build: Path, *more_flags: str) -> dict[Sources, Unit]:
    included = included_files(build)
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        sources = sources_in(Path(entry["file"]), build)
        if sources:
            words = shlex.split(entry["command"])
            end = words.index("-o")
            flags = [*flags_for_clang(words[1:end]), *more_flags]
            units[sources] = Unit(sources, flags, included.get(words[end + 1], []))
    bpf_flags = (build / "bpf_flags.txt").read_text().splitlines()
    bpf_headers = [*ROOT.glob("bpf/**/*.h"), *ROOT.glob("abi/**/*.h")]
    for source in ROOT.glob("bpf/*.bpf.c"):
        units[(source,)] = Unit((source,), bpf_flags, [source, *bpf_headers])
    return units


def run_tidy(source: Path, flags: list[str]) -> str:
    """Returns its complaints."""
    command = ["clang-tidy", "--quiet", f"--config-file={SETTINGS}", str(source), "--", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        return ""
    return done.stdout or done.stderr or f"clang-tidy failed on {source}"


def run_tidy_on_joined(sources: Sources, flags: list[str]) -> str:
    """Pastes the sources into one file, because some checks pass over what is only included."""
    lines = []
    origins = []
    for source in sources:
        for number, line in enumerate(source.read_text().splitlines(), start=1):
            lines.append(line + "\n")
            origins.append(f"{source}:{number}")
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(lines)
        joined.flush()
        complaints = run_tidy(Path(joined.name), flags)
    line_in_joined = re.escape(joined.name) + r":(\d+)"
    return re.sub(line_in_joined, lambda match: origins[int(match[1]) - 1], complaints)


def check(unit: Unit, version: str, cache: Path) -> bool:
    contents = sorted(digest(path) for path in [*unit.inputs, SETTINGS])
    key = " ".join([version, *unit.flags, *contents]).replace(str(ROOT), "")
    passed = cache / hashlib.sha256(key.encode()).hexdigest()
    if passed.exists():
        return True
    if len(unit.sources) == 1:
        complaints = run_tidy(unit.sources[0], unit.flags)
    else:
        complaints = run_tidy_on_joined(unit.sources, unit.flags)
    if complaints:
        print(complaints, flush=True)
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
    print(f"clang-tidy: {sum(results)} of {len(results)} modules and single files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
