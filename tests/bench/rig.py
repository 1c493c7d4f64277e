"""What every measurement needs: the programs, a scratch folder and a running daemon."""

import os
import re
import shutil
from pathlib import Path

from processes import Command, Hot, Process, output_of, summary_of


class Rig:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.scratch = scratch
        self.client = build / "bin/pmuclient"
        self.floor = build / "tests/floor"
        self.empty_hooks = build / "tests/empty_hooks"
        self.bpftrace = os.environ.get("BPFTRACE", "bpftrace")
        # Copies, because perf and bpftrace probe a file for every process that runs it.
        self.hot = Path(shutil.copy(build / "tests/targets/hot", scratch))
        self.many = Path(shutil.copy(build / "tests/targets/many", scratch))
        self.branches = Path(shutil.copy(build / "tests/targets/branches", scratch))
        self.crowded = build / "tests/targets/crowded"
        self.leaky = build / "tests/targets/leaky"
        self.switcher = Path(shutil.copy(build / "tests/targets/switcher", scratch))
        self.steady = build / "tests/targets/steady"
        self.opencl = build / "tests/targets/opencl"
        os.environ["PMUD_SOCKET"] = str(scratch / "pmud.sock")
        command: Command = [build / "bin/pmud", "--socket", scratch / "pmud.sock"]
        self.daemon = Process(command, "listening", scratch / "daemon.log")

    def start(self, command: Command, ready: str = "attached") -> Process:
        return Process(command, ready, self.scratch / "tracer.log")

    def record(self, target: Hot, function: str, options: list[str], name: str) -> Process:
        (self.scratch / name).unlink(missing_ok=True)
        spec = f"{self.hot}:{function}"
        output = self.scratch / name
        command: Command = [self.client, "record", spec, "-p", str(target.pid), "-o", output]
        return self.start([*command, *options])

    def record_plain_calls(self, calls: int, name: str) -> Path:
        """Makes a recording of so many calls, each with its whole stack."""
        target = Hot(self.hot, "plain")
        tracer = self.record(target, "plain", ["-e", "none"], name)
        target.call(calls)
        tracer.stop()
        target.end()
        assert self.complete_samples(name) == calls
        return self.scratch / name

    def complete_samples(self, name: str) -> int:
        """The samples of a recording, less those whose stack was cut."""
        replay: Command = [self.client, "replay", self.scratch / name, "--format", "json"]
        key = "function" if '"max_stack":0,' in output_of([*replay, "--info"]) else "stack"
        summary = summary_of(output_of([*replay, "--by", key]))
        return int(summary["samples"] - summary.get("cut_stacks", 0))

    def file_offsets(self, function: str) -> tuple[int, int]:
        """Of its first instruction and of its last."""
        listing = output_of(["objdump", "-F", f"--disassemble={function}", self.hot])
        first = int(listing.split(f"<{function}> (File Offset: ")[1].split(")")[0], 16)
        addresses = [int(found, 16) for found in re.findall(r"^ +(\w+):\t", listing, re.MULTILINE)]
        return first, first + addresses[-1] - addresses[0]
