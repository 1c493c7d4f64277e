"""What the tests of this folder share: a folder, recordings of real programs, and a browser.

ctest runs them inside scripts/isolate, with $PMUD_BUILD set.
"""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

BUILD = Path(os.environ["PMUD_BUILD"])
SOURCE = Path(__file__).resolve().parents[2]
PROGRAMS = BUILD / "tests/targets"
PATIENCE = 120


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "window-size=1300,900"):
        options.add_argument("--" + flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    return webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver")))


class Case(unittest.TestCase):
    def setUp(self):
        assert "PMUD_ISOLATED" in os.environ, "Run this through scripts/test."
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def client(self, *arguments):
        """Without a daemon, pmuclient starts one of its own."""
        environment = {name: value for name, value in os.environ.items() if name != "PMUD_SOCKET"}
        return run(BUILD / "bin/pmuclient", *arguments, cwd=self.folder, env=environment)

    def record(self, name, program, where, options=(), arguments=()):
        self.client("record", f"{program}:{where}", "-o", name, *options, "--", program, *arguments)

    def replay(self, name, view, output, *options):
        self.client("replay", name, "--format", view, "-o", output, *options)
        return self.folder / output

    def objects(self, *arguments):
        lines = self.client(*arguments, "--format", "json").splitlines()
        return [json.loads(line) for line in lines]

    def browser(self):
        browser = start_browser()
        self.addCleanup(browser.quit)
        return browser
