"""A quick run of signatures.py. scripts/test --full signatures has the whole."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


class Signatures(unittest.TestCase):
    def test_each_value_is_right_or_null(self) -> None:
        script = [sys.executable, "-B", str(Path(__file__).with_name("signatures.py"))]
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*script, "make", folder], check=True)
            subprocess.run([*script, "check", os.environ["PMUD_BUILD"], folder], check=True)
