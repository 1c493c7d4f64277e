"""The Python frames of a stack are those that Python itself reports, each in its place."""

import gzip
import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from python_rig import (BUILD, ENGINE, HERE, PYTHON, Case, Trace, Word, compile_for, functions,
                        python_frames, run, setting)

LOOP = "_PyEval_EvalFrameDefault"
APP = """import witness
class Cart:
    def total(self):
        witness.hit()
def checkout():
    witness.call_from_c(Cart().total)
for _ in range(3):
    checkout()
"""
WAITER = """import ctypes, threading, time
libc = ctypes.CDLL(None)
mutex = ctypes.create_string_buffer(64)
libc.pthread_mutex_lock(mutex)
def wait_for_it():
    libc.pthread_mutex_lock(mutex)
threading.Thread(target=wait_for_it).start()
while mutex[0] != bytes([2]):  # glibc's mark of a mutex that has a waiter
    time.sleep(0.01)
time.sleep(0.5)
libc.pthread_mutex_unlock(mutex)
"""


def frames_of_app(path: Word) -> list[list[object]]:
    return [["Cart.total", str(path), 4], ["checkout", str(path), 6], ["<module>", str(path), 8]]


class SceneCase(Case):
    def play(self, scene: str, *options: str) -> Trace:
        """Records a scene, and returns its replay."""
        values = ["-a", "n=arg0:u64", "--if", "n > 0", "--max-stack", "400"]
        command: list[Word] = [PYTHON, "-B", HERE / "scenes.py", scene, self.folder / "expected"]
        (self.folder / "trace").unlink(missing_ok=True)
        self.client("record", self.mark, *values, *options, "-o", self.folder / "trace", "--",
                    *command)
        return self.trace("replay", self.folder / "trace")

    def check(self, trace: Trace, at_least: int) -> None:
        expected = json.loads((self.folder / "expected").read_text())
        self.assertGreaterEqual(len(expected), at_least)
        self.assertEqual(len(trace.stacks), len(expected))
        for sample in trace.stacks:
            self.assertEqual(python_frames(sample), expected[str(sample["args"]["n"])])
            self.assertTrue(sample["stack_complete"])
        if ENGINE:
            self.assertEqual(trace.summary["engines"]["patch"]["hits"], len(expected))


class AgainstTraceback(SceneCase):
    def test_real_library_code(self) -> None:
        trace = self.play("library")
        self.check(trace, 3000)
        places = {tuple(frame) for sample in trace.stacks for frame in python_frames(sample)}
        self.assertGreater(len(places), 400)

    def test_generators_coroutines_callbacks_and_odd_names(self) -> None:
        self.check(self.play("features"), 400)

    def test_whole_calls(self) -> None:
        self.check(self.play("features", "-r"), 400)

    def test_threads(self) -> None:
        self.check(self.play("threads"), 603)

    def test_code_that_is_freed_and_replaced(self) -> None:
        self.check(self.play("reuse"), 3600)

    def test_a_forked_child(self) -> None:
        self.check(self.play("fork", "--follow"), 2)


class Churn(SceneCase):
    def test_more_code_than_the_daemon_keeps(self) -> None:
        self.check(self.play("churn", "--buffer", "256M"), 1800)


class Places(Case):
    def test_each_frame_stands_where_it_was_called(self) -> None:
        app = self.script(APP)
        trace = self.trace("probe", self.mark, "--no-inline", "--", PYTHON, app)
        self.assertEqual(len(trace.stacks), 3)
        wanted = ["mark", "hit", "Cart.total", "call_from_c", "checkout", "<module>"]
        for sample in trace.stacks:
            names = functions(sample)
            self.assertEqual([name for name in names if name in wanted], wanted)
            self.assertEqual(names[names.index("checkout") + 1], "<module>")
            loop = sample["stack"][names.index("Cart.total") + 1]
            # The loop's cold fragment has no name in a stripped file.
            self.assertIn(loop["function"], [LOOP, LOOP + ".cold", None])
            self.assertIn("python", loop["module"])
            self.assertEqual(
                sample["stack"][names.index("Cart.total")],
                {"function": "Cart.total", "offset": None, "address": None, "module": None,
                 "file": str(app), "line": 4, "inlined": False, "language": "python"})

    def test_native_leaves_them_out_live_and_in_a_replay(self) -> None:
        command: list[Word] = ["--", PYTHON, self.script(APP)]
        self.client("record", self.mark, "-o", self.folder / "whole", *command)
        whole = self.trace("replay", self.folder / "whole").stacks[0]["stack"]
        native = [frame for frame in whole if "language" not in frame]
        self.assertEqual(len(native), len(whole) - 3)
        for trace in (self.trace("probe", self.mark, "--native", *command),
                      self.trace("replay", self.folder / "whole", "--native")):
            self.assertEqual(trace.stacks[0]["stack"], native)

    def test_max_stack_counts_them_and_keeps_the_innermost(self) -> None:
        source = "import witness, time\ndef down(n):\n    down(n - 1) if n else witness.hit()\n"
        app = self.script(source + "down(600)\ntime.sleep(0.2)\ndown(600)\n")
        whole = self.trace("probe", self.mark, "--max-stack", "1000", "--", PYTHON, app).stacks
        self.assertEqual([len(python_frames(sample)) for sample in whole], [602, 602])
        for limit in (functions(whole[0]).index("down") + 1, 40):
            options = ["--max-stack", str(limit)]
            cut = self.trace("probe", self.mark, *options, "--", PYTHON, app).stacks
            self.assertEqual([one["stack"] for one in cut], [one["stack"][:limit] for one in whole])
            self.assertEqual([sample["stack_cut"] for sample in cut], ["max-stack"] * 2)

    def test_a_subinterpreters_frames_are_inside_its_callers(self) -> None:
        inner = "import witness\\nfor _ in range(2000): witness.hit()"
        source = "import witness\nwitness.hit()\n"
        app = self.script(source + f"witness.run_in_subinterpreter('{inner}')")
        trace = self.trace("probe", self.mark, "--", PYTHON, app)
        self.assertEqual(
            [python_frames(sample) for sample in trace.stacks],
            [[["<module>", str(app), 2]]]
            + [[["<module>", "<string>", 2], ["<module>", str(app), 3]]] * 2000)

    def test_frames_that_cannot_be_read_are_unknown_and_harm_nothing(self) -> None:
        source = "import witness, time\nfor _ in range(2):\n    witness.hit_without_frames()\n"
        app = self.script(source + "    time.sleep(0.2)\nopen(2, 'w').write('unharmed')")
        trace = self.trace("probe", self.mark, "--", PYTHON, app)
        self.assertEqual([python_frames(one) for one in trace.stacks], [[[None, None, None]]] * 2)
        self.assertIn("unharmed", trace.text)
        self.assertIn("some Python frames are unknown", trace.text)


class Interpreters(Case):
    def check(self, path: Word, *arguments: Word) -> None:
        trace = self.trace("probe", self.mark, *arguments)
        self.assertEqual([python_frames(one) for one in trace.stacks], [frames_of_app(path)] * 3)

    def test_one_that_is_embedded_and_started_twice(self) -> None:
        folder = setting(PYTHON, "LIBDIR")
        library = f"-lpython{setting(PYTHON, 'VERSION')}"
        program = compile_for(PYTHON, "embedder.c", self.folder / "embedder", "-L", folder,
                              f"-Wl,-rpath,{folder}", library)
        home = f"PYTHONHOME={setting(PYTHON, 'prefix')}"
        again = APP.replace("Cart", "Card").replace("\ndef", "\n\ndef")
        done = run("env", home, BUILD / "bin/pmuclient", "probe", *ENGINE, self.mark, "--format",
                   "json", "--", program, APP, again)
        second = [["Card.total", "<string>", 4], ["checkout", "<string>", 7],
                  ["<module>", "<string>", 9]]
        stacks = Trace(done).stacks
        self.assertEqual([python_frames(one) for one in stacks],
                         [frames_of_app("<string>")] * 3 + [second] * 3)
        self.assertIn("run_source", functions(stacks[0]))

    def test_a_script_of_a_virtual_environment_that_ends_at_once(self) -> None:
        run(PYTHON, "-m", "venv", "--without-pip", "--copies", self.folder / "venv")
        app = self.script(APP.replace("import witness", f"#!{self.folder}/venv/bin/python3 -S", 1)
                          .replace("witness.", "__import__('witness')."))
        self.check(app, "--", app)

    def test_one_that_a_shell_starts(self) -> None:
        app = self.script(APP)
        self.check(app, "--follow", "--", "sh", "-c", f"{PYTHON} -S {app}; true")

    def test_one_in_a_container_and_its_replay_without_any_python(self) -> None:
        """The process has a file system and pids of its own, and only it has the interpreter."""
        inside = self.folder / "inside"
        inside.mkdir()
        app = self.script("import sys; print(flush=True); input(); " + APP)
        start = f"mount -t tmpfs none {inside}; cp {PYTHON} {inside}/p; exec {inside}/p {app}"
        home = f"PYTHONHOME={setting(PYTHON, 'prefix')}"
        command = ["env", home, "unshare", "--mount", "--pid", "--fork", "sh", "-c", start]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as target:
            assert target.stdout is not None
            target.stdout.readline()
            pid = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().strip()
            record: list[Word] = [BUILD / "bin/pmuclient", "record", *ENGINE, self.mark, "-p", pid]
            with subprocess.Popen([*record, "-o", self.folder / "contained"], stderr=pipe,
                                  text=True) as tracer:
                assert tracer.stderr is not None
                assert any("attached" in line for line in tracer.stderr)
                target.communicate("\n")
                tracer.communicate()
        app.unlink()
        self.assertEqual(os.listdir(inside), [])
        trace = self.trace("replay", self.folder / "contained")
        self.assertEqual([python_frames(one) for one in trace.stacks], [frames_of_app(app)] * 3)

    def test_an_unknown_release_gets_native_frames_and_a_notice(self) -> None:
        copy = Path(shutil.copy(PYTHON, self.folder / "python3.99"))
        version = int(run(PYTHON, "-c", "import sys; print(sys.hexversion)").stdout)
        listing = run("objdump", "-DF", "-j", ".rodata", "--disassemble=Py_Version", copy).stdout
        with copy.open("r+b") as file:
            file.seek(int(listing.split("File Offset: ")[1].split(")")[0], 16))
            file.write((version & 0xFF00FFFF | 99 << 16).to_bytes(4, "little"))
        done = run("env", f"PYTHONHOME={setting(PYTHON, 'prefix')}", BUILD / "bin/pmuclient",
                   "probe", *ENGINE, self.mark, "--format", "json", "--", copy, self.script(APP))
        trace = Trace(done)
        self.assertEqual([python_frames(one) for one in trace.stacks], [[]] * 3)
        self.assertIn(f"{copy} is Python 3.99, so its stacks have only native frames", trace.text)


@unittest.skipUnless("PMUD_TEST_UNSUPPORTED" in os.environ, "it needs a Python from conda-forge")
class Unsupported(Case):
    def test_it_gets_native_frames_and_a_notice(self) -> None:
        trace = self.trace("probe", self.mark, "--", PYTHON, self.script(APP))
        self.assertEqual([python_frames(one) for one in trace.stacks], [[]] * 3)
        self.assertTrue(all(sample["stack_complete"] for sample in trace.stacks))
        what = os.environ["PMUD_TEST_UNSUPPORTED"]
        self.assertIn(f"{PYTHON} is {what}, so its stacks have only native frames", trace.text)


class Views(Case):
    def test_each_format_shows_them(self) -> None:
        app = self.script(APP)
        recording = self.folder / "views"
        self.client("record", self.mark, "-r", "-o", recording, "--", PYTHON, app)

        def replay(name: str) -> str:
            self.client("replay", recording, "--format", name, "-o", self.folder / name)
            content = (self.folder / name).read_bytes()
            return (gzip.decompress(content) if name == "pprof" else content).decode("latin1")

        self.assertRegex(replay("text"), rf"\n +Cart\.total +\[python\] +{app}:4\n")
        self.assertRegex(replay("folded"), r";<module>;checkout;.*call_from_c;.*;Cart\.total;")
        self.assertIn(f" 0 Cart.total+0x0 ({app}:4)\n", replay("perf"))
        for name in ("flamegraph", "perfetto", "csv", "pprof"):
            self.assertIn("Cart.total", replay(name))
        lines = run("go", "tool", "pprof", "-lines", "-traces", self.folder / "pprof").stdout
        self.assertIn(f"Cart.total {app}:4", lines)

    def test_totals_are_kept_apart_by_line(self) -> None:
        source = "import witness, time\nfor n in range(50000):\n    witness.hit()\n"
        source += "    witness.hit(); witness.hit()\n    if n == 200: time.sleep(0.2)\n"
        app = self.script(source)
        for options in (["-g"], ["-g", "-r"]):
            rows = self.trace("stat", self.mark, *options, "--", PYTHON, app).stacks
            counts = {3: 0, 4: 0}
            # A burst through new code may have some of its stacks cut.
            for row in filter(lambda row: row["stack_complete"], rows):
                counts[python_frames(row)[0][2]] += row["count"]
            cut = 150000 - sum(counts.values())
            self.assertLess(cut, 100000)
            self.assertIn(counts[3], range(50000 - cut, 50001))
            self.assertIn(counts[4], range(100000 - cut, 100001))

    def test_leaks_names_the_python_line(self) -> None:
        source = "import os\ndef hoard():\n    return [bytes(100_000) for _ in range(50)]\n"
        app = self.script(source + "kept = hoard()\nos._exit(0)\n")
        text = self.client("leaks", "--top", "1", "--", PYTHON, app).stdout
        self.assertRegex(text, r"hoard\S* \(app\.py:3\)")

    def test_locks_has_the_python_line_that_waited(self) -> None:
        app = self.script(WAITER)
        text = self.client("locks", "--", PYTHON, app).stdout
        self.assertRegex(text, rf"wait_for_it +\[python\] +{app}:6\n")
