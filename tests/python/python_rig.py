"""What the tests of Python's frames share. They run inside scripts/isolate.

$PMUD_BUILD is the build folder, $PMUD_TEST_PYTHON the interpreter to trace if that is not
Debian's, and $PMUD_TEST_FAST adds --fast to every trace.
"""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any, Union

Word = Union[str, Path]
Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["PMUD_BUILD"])
PYTHON = Path(os.environ.get("PMUD_TEST_PYTHON", "/usr/bin/python3")).resolve()
ENGINE = ["--fast"] if os.environ.get("PMUD_TEST_FAST") else []
PATIENCE = 600


def run(*command: Word) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done


def setting(python: Path, name: str) -> str:
    script = f"import sysconfig; print(sysconfig.get_config_var('{name}'))"
    return run(python, "-c", script).stdout.strip()


def compile_for(python: Path, source: str, output: Path, *flags: Word) -> Path:
    include = setting(python, "INCLUDEPY")
    run("cc", "-O2", "-Wall", "-Werror", "-I", include, HERE / source, "-o", output, *flags)
    return output


def python_frames(sample: Json) -> list[list[Any]]:
    frames = [frame for frame in sample["stack"] if frame.get("language") == "python"]
    return [[frame["function"], frame["file"], frame["line"]] for frame in frames]


def functions(sample: Json) -> list[str]:
    return [frame["function"] for frame in sample["stack"]]


class Trace:
    def __init__(self, done: subprocess.CompletedProcess[str]) -> None:
        objects = [json.loads(line) for line in done.stdout.splitlines()]
        self.stacks: list[Json] = [one for one in objects if "stack" in one]
        self.summary: Json = objects[-1]
        self.text = done.stdout + done.stderr


class Case(unittest.TestCase):
    """Has a daemon, and a folder with the module of witness.c."""

    folder: Path
    mark: str

    @classmethod
    def setUpClass(cls) -> None:
        assert "PMUD_ISOLATED" in os.environ, "Run this through scripts/test."
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        module = compile_for(PYTHON, "witness.c", cls.folder / "witness.so", "-shared", "-fPIC")
        cls.mark = f"{module}:mark"
        socket = cls.folder / "pmud.sock"
        os.environ.update(PYTHONPATH=str(cls.folder), PMUD_SOCKET=str(socket))
        program = os.environ.get("PMUD_TEST_DAEMON", str(BUILD / "bin/pmud"))
        daemon = subprocess.Popen([program, "--socket", socket], stderr=subprocess.PIPE, text=True)
        cls.addClassCleanup(daemon.communicate)
        cls.addClassCleanup(daemon.terminate)
        assert daemon.stderr is not None
        assert any("listening" in line for line in daemon.stderr)

    def client(self, command: str, *arguments: Word) -> subprocess.CompletedProcess[str]:
        engine = [] if command == "replay" else ENGINE
        return run(BUILD / "bin/pmuclient", command, *engine, *arguments)

    def trace(self, command: str, *arguments: Word) -> Trace:
        return Trace(self.client(command, "--format", "json", *arguments))

    def script(self, source: str, name: str = "app.py") -> Path:
        path = self.folder / name
        path.write_text(source)
        path.chmod(0o755)
        return path
