"""What the tests of this folder share. ctest runs them inside scripts/isolate."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["PMUD_BUILD"])
DAEMON = os.environ.get("PMUD_TEST_DAEMON", BUILD / "bin/pmud")
SOURCE = Path(__file__).resolve().parents[2]
PATIENCE = int(os.environ.get("PMUD_TEST_PATIENCE", 180))


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def eventually(look, explain=lambda: "it never happened"):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)
    return found


class Process(subprocess.Popen):
    """Its output goes to files, so it never waits for the test."""

    def __init__(self, stem, command):
        self.out, self.err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self.out.open("w") as out, self.err.open("w") as err:
            super().__init__(command, stdin=subprocess.PIPE, stdout=out, stderr=err, bufsize=0,
                             cwd=stem.parent)

    def says(self, pattern):
        def look():
            has_exited = self.poll() is not None
            found = re.search(pattern, self.err.read_text())
            assert found or not has_exited, self.err.read_text()
            return found
        return eventually(look, self.err.read_text)

    def close(self):
        self.kill()
        self.wait()
        with contextlib.suppress(BrokenPipeError):
            self.stdin.close()


class Case(unittest.TestCase):
    def setUp(self):
        assert "PMUD_ISOLATED" in os.environ, "Run this through scripts/test."
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        self.started = 0

    def start(self, *command):
        self.started += 1
        process = Process(self.folder / str(self.started), [str(word) for word in command])
        self.addCleanup(process.close)
        return process

    def daemon(self, socket, *flags):
        daemon = self.start(DAEMON, "--socket", self.folder / socket, *flags)
        daemon.says("listening")
        return daemon

    def stop(self, daemon):
        daemon.terminate()
        self.assertEqual(daemon.wait(PATIENCE), 0, daemon.err.read_text()[-5000:])
        # A report from a symbolizer does not show in the daemon's status.
        self.assertNotRegex(daemon.err.read_text(), "Sanitizer|runtime error:")

    def copy(self, program, name=None):
        return shutil.copy(BUILD / "tests/targets" / program, self.folder / (name or program))
