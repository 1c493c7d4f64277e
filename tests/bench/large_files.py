"""Listing and resolving in files with many symbols."""

import glob
import shutil
import subprocess
from pathlib import Path
from statistics import median

from processes import Command, Process, children_of, megabytes, output_of, seconds_for
from rig import Rig


def generated(rig: Rig, count: int) -> Path:
    """A library of so many small functions with C++ names."""
    names = [f"_ZN3app12Class{i // 10:07}7Method{i % 10}ERKSt6vectorIiSaIiEE" for i in range(count)]
    body = "sub $8, %rsp; push %rbx; pop %rbx; add $8, %rsp; ret"
    source = "".join(f".globl {n}; .type {n}, @function; {n}: {body}\n" for n in names)
    path = rig.scratch / f"lib{count}.so"
    command: Command = ["cc", "-shared", "-nostdlib", "-xassembler", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def cold_and_warm(rig: Rig, words: list[str]) -> tuple[int, float, float, float]:
    """Lines, seconds in a new daemon and the next time, and the peak megabytes of all of pmud."""
    socket = rig.scratch / "fresh.sock"
    start: Command = [rig.client.with_name("pmud"), "--socket", socket]
    daemon = Process(start, "listening", rig.scratch / "fresh.log")
    command: Command = [rig.client, *words, "--socket", socket]
    cold, warm = seconds_for(command), seconds_for(command)
    peak = sum(megabytes(pid, "VmHWM") for pid in [daemon.pid, *children_of(daemon.pid)])
    found = len(output_of(command).splitlines())
    daemon.stop()
    return found, cold, warm, peak


def report(rig: Rig, rounds: int) -> None:
    installed = sorted(glob.glob("/usr/lib/*/libLLVM-*.so.1"))[-1]
    llvm = Path(shutil.copy(installed, rig.scratch))
    cases = [
        (f"`list` {llvm.name}", ["list", f"{llvm}:*"]),
        ("... one function", ["list", f"{llvm}:llvm::Module::getFunction"]),
        ("... a glob", ["list", f"{llvm}:llvm::APInt::*"]),
        *(("`list`, generated", ["list", f"{generated(rig, n)}:*"]) for n in (20_000, 200_000)),
    ]
    print("| finding names | found | cold, ms | warm, ms | peak MB | `nm -C`, ms |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, words in cases:
        runs = [cold_and_warm(rig, words) for _ in range(min(rounds, 5))]
        found, cold, warm, peak = (median(column) for column in zip(*runs))
        peer = seconds_for(["nm", "-CD", words[1].split(":")[0]])
        cells = [found, cold * 1000, warm * 1000, peak, peer * 1000]
        print(f"| {title} | {' | '.join(f'{cell:,.0f}' for cell in cells)} |")
    print(flush=True)
