"""The processes that the benchmark starts, and what /proc says of them."""

import ctypes
import json
import signal
import subprocess
import time
from pathlib import Path
from typing import IO, Any, Optional, Union

Command = list[Union[str, Path]]


def output_of(command: Command) -> str:
    """Runs a command to its end, and returns its stdout."""
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return done.stdout


def seconds_for(command: Command) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def summary_of(json_lines: str) -> dict[str, Any]:
    line = next(line for line in reversed(json_lines.splitlines()) if line.startswith("{"))
    summary: dict[str, Any] = json.loads(line)
    return summary


class Process:
    """A process that has printed `ready`. Its stdout and stderr go to one file."""

    def __init__(self, command: Command, ready: str, log: Path) -> None:
        self.log = log
        with log.open("w") as sink:
            self.popen = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sink, stderr=sink)
        self.pid = self.popen.pid
        while ready not in log.read_text():
            if self.popen.poll() is not None:
                raise RuntimeError(f"{command} failed: {log.read_text()}")
            time.sleep(0.001)

    def stop(self) -> str:
        """Interrupts it, and returns all that it printed."""
        self.popen.send_signal(signal.SIGINT)
        self.popen.wait()
        return self.log.read_text()


class Hot:
    """tests/bench/hot.c or a program like it, waiting to be told to call its function."""

    def __init__(self, program: Path, function: str, launcher: Optional[Command] = None) -> None:
        pipe = subprocess.PIPE
        command = [*(launcher or []), program, function]
        self.popen = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.pid = self.popen.pid
        present(self.popen.stdout).readline()

    def call(self, calls: int, per_second: int = 0) -> float:
        """Returns nanoseconds a call."""
        print(calls, per_second, file=present(self.popen.stdin), flush=True)
        return float(present(self.popen.stdout).readline())

    def end(self) -> None:
        self.popen.communicate()


def present(stream: Optional[IO[Any]]) -> IO[Any]:
    assert stream is not None
    return stream


def megabytes(pid: int, field: str) -> float:
    """A line of /proc/PID/status, such as VmRSS."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


def cpu_ns(pid: int) -> int:
    """The CPU time of a process, with that of its threads that have ended."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise ProcessLookupError(pid)
    return time.clock_gettime_ns(clock.value)


def children_of(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
