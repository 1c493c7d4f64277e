"""The portable archive, unpacked and used. tests/portable/run prepares it, and isolates this.

PMUD_PORTABLE is a folder with pmud.tar.gz, and with subject.c built both static and dynamic.
"""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

GIVEN = Path(os.environ["PMUD_PORTABLE"])
PATIENCE = int(os.environ.get("PMUD_TEST_PATIENCE", 180))
# Nothing may depend on where the archive is.
PLACE = "some where/else"


class Case(unittest.TestCase):
    folder: Path
    # The words that run a command where the archive is, and the folder's path there.
    prefix: list[str]
    home: str

    @classmethod
    def unpack(cls) -> None:
        cls.folder = Path(tempfile.mkdtemp(dir="/run"))
        cls.folder.chmod(0o755)
        (cls.folder / PLACE).mkdir(parents=True)
        subprocess.run(["tar", "-xf", GIVEN / "pmud.tar.gz", "-C", cls.folder / PLACE], check=True)

    def command(self, program: str, *words: str) -> list[str]:
        return [*self.prefix, f"{self.home}/{PLACE}/bin/{program}", *words]

    def run_program(self, program: str, *words: str, status: int = 0,
                    **environment: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(self.command(program, *words), env=environment, text=True,
                              capture_output=True, timeout=PATIENCE, cwd=self.folder)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def samples(self, *words: str) -> list[Any]:
        output = self.run_program("pmuclient", words[0], "--format", "json", *words[1:]).stdout
        lines = [json.loads(line) for line in output.splitlines()]
        return [line for line in lines if line["type"] == "sample"]


class InAnEmptyRoot(Case):
    """Besides the archive and a static program, the root has only the kernel's file systems."""

    @classmethod
    def setUpClass(cls) -> None:
        cls.unpack()
        shutil.copy(GIVEN / "static", cls.folder / "subject")
        for name in "proc", "sys", "dev":
            (cls.folder / name).mkdir()
            subprocess.run(["mount", "--rbind", f"/{name}", cls.folder / name], check=True)
        cls.prefix = ["/usr/sbin/chroot", str(cls.folder)]
        cls.home = ""

    def check_calls(self, samples: list[Any]) -> None:
        self.assertEqual([sample["args"]["item->count"] for sample in samples], [1, 2, 3])
        self.assertEqual([sample["retval"] for sample in samples], [6, 12, 18])
        for sample in samples:
            self.assertEqual(sample["args"]["item->name"], "茶葉")
            self.assertGreater(sample["duration_ns"], 0)
            names = [frame["function"] for frame in sample["stack"]]
            self.assertEqual(names[:3] + names[-1:], ["price", "order", "main", "_start"])

    def test_traces_records_and_replays_with_both_engines(self) -> None:
        trace = ["/subject:price", "-r", "-a", "item->count", "-a", "item->name",
                 "--", "/subject", "3"]
        for engine in (), ("--fast",):
            with self.subTest(engine):
                self.check_calls(self.samples("probe", *engine, *trace))
                said = self.run_program("pmuclient", "record", "-o", "/a.pmud", *engine, *trace)
                self.assertEqual("1 function patched" in said.stderr, bool(engine), said.stderr)
                self.check_calls(self.samples("replay", "/a.pmud"))

    def test_counts_exactly(self) -> None:
        said = self.run_program("pmuclient", "stat", "--fast", "/subject:order", "--",
                                "/subject", "5000")
        self.assertRegex(said.stdout, r"5,000 .*order")
        self.assertIn("sum 75020000\n", said.stderr)

    def test_top_draws_wide_characters_and_the_command_inherits_nothing(self) -> None:
        command = self.command("pmuclient", "top", "/subject:price", "-a", "name=item->name",
                               "--by", "name", "--", "/subject", "7", "/seen")
        pid, terminal = pty.fork()
        if pid == 0:
            os.execve(command[0], command, {"TERM": "xterm-256color"})
        shown = b""
        while select.select([terminal], [], [], PATIENCE)[0]:
            try:
                shown += os.read(terminal, 65536)
            except OSError:
                break
            if "茶葉".encode() in shown:
                (self.folder / "seen").touch()
        (self.folder / "seen").touch()
        os.close(terminal)
        self.assertEqual(os.waitpid(pid, 0)[1], 0, shown)
        self.assertRegex(shown.decode(), r"(?s)\x1b\[\?1049h.*茶葉.*\x1b\[\?1049l")
        self.assertEqual(re.findall(rb"has (\w+)=", shown), [b"TERM"])

    def test_doctor_finds_nothing_broken(self) -> None:
        self.assertRegex(self.run_program("pmuclient", "doctor").stdout, "ok +symbols")

    def test_reads_a_config_in_each_encoding(self) -> None:
        for encoding in "utf-16-le", "utf-16-be", "cp1252":
            (self.folder / "a.toml").write_text('"é€" = 1\n', encoding)
            said = self.run_program("pmud", "--check-config", "/a.toml", status=1)
            self.assertIn('"é€"', said.stderr)

    def test_serves_a_group_of_etc_group_whatever_nsswitch_says(self) -> None:
        serve = ["--socket", "/pmud.sock", "--allow-group", "tracers"]
        self.assertIn("Give the group's number", self.run_program("pmud", *serve, status=1).stderr)
        (self.folder / "etc").mkdir()
        self.addCleanup(shutil.rmtree, self.folder / "etc")
        (self.folder / "etc/group").write_text("tracers:x:4321:\n")
        (self.folder / "etc/nsswitch.conf").write_text("group: sss\n")
        daemon = self.enterContext(subprocess.Popen(self.command("pmud", *serve),
                                                    stderr=subprocess.PIPE))
        self.addCleanup(daemon.terminate)
        deadline = time.monotonic() + PATIENCE
        socket = self.folder / "pmud.sock"
        while not socket.exists() or socket.stat().st_gid != 4321:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)
        self.run_program("pmuclient", "--socket", "/pmud.sock", "sessions")

    def test_says_that_it_has_no_debuginfod(self) -> None:
        stripped = self.folder / "stripped"
        subprocess.run(["strip", "--strip-debug", GIVEN / "static", "-o", stripped], check=True)
        said = self.run_program("pmuclient", "probe", "/stripped:price", "--", "/stripped",
                                DEBUGINFOD_URLS="file:///nowhere")
        self.assertIn("the portable pmuclient has no client for it", said.stderr)
        self.assertIn("1 sample", said.stdout)


class OnThisSystem(Case):
    """The traced program uses the system's libc, which may be another than the archive's."""

    @classmethod
    def setUpClass(cls) -> None:
        cls.unpack()
        shutil.copy(GIVEN / "dynamic", cls.folder / "subject")
        cls.prefix = []
        cls.home = str(cls.folder)

    def test_finds_the_systems_libc_and_its_ifuncs(self) -> None:
        samples = self.samples("probe", "libc:strlen", "--", "./subject", "4")
        ours = [sample for sample in samples if sample["stack"][1]["function"] == "price"]
        self.assertEqual(len(ours), 4)
        self.assertNotIn(PLACE, ours[0]["stack"][0]["module"])

    def test_loads_no_file_of_the_system(self) -> None:
        socket = self.folder / "pmud.sock"
        daemon = self.enterContext(subprocess.Popen(
            self.command("pmud", "--socket", str(socket), "--allow-group", "nogroup"),
            env={"LD_LIBRARY_PATH": f"/usr/lib/{os.uname().machine}-linux-gnu"},
            stderr=subprocess.PIPE))
        self.addCleanup(daemon.terminate)
        assert daemon.stderr is not None
        daemon.stderr.readline()
        mappings = Path(f"/proc/{daemon.pid}/maps").read_text()
        files = re.findall(r" r-xp \S+ \S+ \d+ +(/.*)", mappings)
        self.assertGreater(len(files), 10)
        self.assertEqual([file for file in files if PLACE not in file], [])

    def test_leaves_ld_preload_to_the_command(self) -> None:
        said = self.run_program("pmuclient", "stat", "./subject:price", "--", "./subject",
                                LD_PRELOAD="/absent.so").stderr
        self.assertIn("has LD_PRELOAD=/absent.so\n", said)
        self.assertEqual(said.count("cannot be preloaded"), 1, said)

    def test_runs_through_a_link_but_not_as_a_lone_copy(self) -> None:
        client = self.folder / PLACE / "bin/pmuclient"
        self.assertEqual(client.with_name("kubectl-pmud").resolve(), client)
        (self.folder / "link").symlink_to(client)
        subprocess.run([self.folder / "link", "--version"], check=True, capture_output=True)
        copy = shutil.copy(client, self.folder / "copy")
        done = subprocess.run([copy, "--version"], capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("Unpack the whole archive", done.stderr)

    def test_is_small_and_lists_its_licences(self) -> None:
        self.assertLess((GIVEN / "pmud.tar.gz").stat().st_size, 15_000_000)
        licences = self.folder / PLACE / "share/doc/pmud/third-party"
        packages = re.findall(r"^(\S+) +\S+=\d", (licences / "README").read_text(), re.M)
        self.assertLessEqual({"libc6", "libbpf1", "libcli11-dev", "ncurses-base"}, set(packages))
        for package in packages:
            self.assertRegex((licences / package).read_text(errors="replace"), "(?i)copyright")
        self.assertTrue((licences / "common-licenses/LGPL-2.1").exists())
