"""Other people's readers accept what pmuclient writes, and find the right numbers in it."""

import json
import re
import shutil
import subprocess
import sys
import unittest
from collections import Counter

from rig import BUILD, PATIENCE, PROGRAMS, SOURCE, Case, run
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

CHAIN = PROGRAMS / "chain"
SPEEDSCOPE = BUILD / "tests/readers/node_modules/speedscope/dist/release/index.html"


class Pprof(Case):
    def pprof(self, *arguments):
        return run("go", "tool", "pprof", *arguments, cwd=self.folder)

    def top(self, *arguments):
        """Each function's own value and its total."""
        text = self.pprof("-top", "-nodefraction=0", *arguments)
        rows = re.findall(r"^ *(-?\d+)\w* +\S+% +\S+% +(-?\d+)\w* +\S+% +(.*)$", text, re.MULTILINE)
        return {name: (int(flat), int(total)) for flat, total, name in rows}

    def test_has_stacks_lines_inlined_frames_and_build_ids(self):
        program = PROGRAMS / "inlined"
        self.record("trace", program, "leaf")
        self.replay("trace", "pprof", "profile", "--by", "comm")
        samples = self.objects("replay", "trace")[:-1]
        top = self.top("profile")
        self.assertEqual(top["leaf"], (len(samples), len(samples)))
        self.assertIn("inner (inline)", top)
        raw = self.pprof("-raw", "profile")
        leaf = samples[0]["stack"][0]
        self.assertIn(f"{leaf['address']} M=1 leaf {leaf['file']}:{leaf['line']}", raw)
        self.assertIn(run("readelf", "-n", program).split("Build ID: ")[1].split()[0], raw)
        self.assertIn("comm:[inlined]", raw)

    def test_counts_the_time_of_nested_calls_once(self):
        self.record("trace", CHAIN, "[abc]", ["-r"], ["50"])
        self.replay("trace", "pprof", "profile")
        totals = {row["function"]: row["duration_ns"]["total"]
                  for row in self.objects("replay", "trace", "--by", "function")[:-1]}
        top = self.top("-sample_index=time", "-unit=ns", "profile")
        self.assertEqual(top["main"], (0, totals["a"]))
        self.assertEqual(top["b"], (totals["b"] - totals["c"], totals["b"]))

    def test_compares_two(self):
        for name, calls in ("before", "3"), ("after", "10"):
            self.client("stat", f"{CHAIN}:c", "--format", "pprof", "-o", name, "--", CHAIN, calls)
        self.assertEqual(self.top("-base", "before", "after")["c"], (7, 7))


class Speedscope(Case):
    def read(self, path):
        """What speedscope made of a file, as it exports that."""
        browser = self.browser()
        browser.execute_cdp_cmd("Browser.setDownloadBehavior",
                                {"behavior": "allow", "downloadPath": str(self.folder)})
        browser.get(SPEEDSCOPE.as_uri())
        wait = WebDriverWait(browser, PATIENCE, 0.1)
        wait.until(lambda _: browser.find_elements(By.ID, "file"))[0].send_keys(str(path))
        wait.until(lambda _: path.name in browser.find_element(By.TAG_NAME, "body").text
                   or "Left Heavy" in browser.find_element(By.TAG_NAME, "body").text)
        ActionChains(browser).key_down(Keys.CONTROL).send_keys("s").key_up(Keys.CONTROL).perform()
        saved = wait.until(lambda _: list(self.folder.glob("*.speedscope.json")))[0]
        exported = json.loads(saved.read_text())
        saved.unlink()
        names = [frame["name"].split(" {")[0] for frame in exported["shared"]["frames"]]
        return names, exported["profiles"]

    def spans(self, path):
        """The length of each span of each profile, with the names from the outermost to it."""
        names, profiles = self.read(path)
        for profile in profiles:
            stack = []
            for event in profile["events"]:
                if event["type"] == "O":
                    stack.append((names[event["frame"]], event["at"]))
                else:
                    yield [name for name, _ in stack], event["at"] - stack[-1][1], profile["name"]
                    stack.pop()

    def test_reads_folded(self):
        self.record("trace", CHAIN, "[bc]", [], ["7"])
        spans = self.spans(self.replay("trace", "folded", "stacks.txt"))
        lengths = {" ".join(path[-3:]): length for path, length, _ in spans}
        self.assertEqual((lengths["main a b"], lengths["a b c"]), (14, 7))

    def test_reads_perf(self):
        self.record("trace", CHAIN, "[bc]", [], ["7"])
        spans = self.spans(self.replay("trace", "perf", "script.linux-perf.txt"))
        paths = [path[-4:] for path, _, _ in spans if path[-1] == "c"]
        self.assertEqual(paths, [["main", "a", "b", "c"]] * 7)

    def test_reads_perfetto_with_calls_nested(self):
        self.record("trace", CHAIN, "[abc]", ["-r"], ["7"])
        spans = list(self.spans(self.replay("trace", "perfetto", "trace.json")))
        self.assertEqual(Counter("".join(path) for path, _, _ in spans),
                         {"a": 7, "ab": 7, "abc": 7})
        calls = self.objects("replay", "trace")[:-1]
        for (_, microseconds, thread), call in zip(spans, calls):
            self.assertAlmostEqual(microseconds * 1000, call["duration_ns"], delta=2)
            self.assertIn("chain", thread)

        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        counter = next(iter(calls[0]["counters"]))
        self.assertEqual([value for event in events if event["ph"] == "C"
                          if event["name"] == counter for value in event["args"].values()],
                         [call["counters"][counter] for call in calls])


class ExampleClient(Case):
    def test_needs_only_the_schemas(self):
        schemas = shutil.copytree(SOURCE / "proto", self.folder / "proto")
        run("protoc", "-I", schemas, f"--python_out={self.folder}", "control.proto", "trace.proto")

        def start(*command, **options):
            pipe = subprocess.PIPE
            child = self.enterContext(subprocess.Popen(command, stdin=pipe, stdout=pipe,
                                                       stderr=pipe, text=True, **options))
            self.addCleanup(child.terminate)
            return child

        socket = self.folder / "socket"
        self.assertIn("listening", start(BUILD / "bin/pmud", "--socket", socket).stderr.readline())
        puppet = start(PROGRAMS / "puppet")
        puppet.stdout.readline()
        client = start(sys.executable, SOURCE / "examples/backtraces.py", socket,
                       PROGRAMS / "puppet", "f", str(puppet.pid), "30000",
                       env={"PYTHONPATH": self.folder})
        self.assertEqual(client.stderr.readline(), "attached\n")
        print("f 30000", file=puppet.stdin, flush=True)
        *stacks, summary = client.communicate(timeout=PATIENCE)[0].splitlines()
        self.assertEqual(summary, "30000 samples, 0 lost")
        self.assertEqual(len(stacks), 30000)
        self.assertRegex(stacks[0], "^f < .*obey < main < .* < _start$")
        self.assertEqual(set(stacks), {stacks[0]})


if __name__ == "__main__":
    unittest.main()
