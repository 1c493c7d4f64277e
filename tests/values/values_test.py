"""The values of C++, Go and Rust are shown as their languages have them, by both engines."""

import os
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from client_runner import ENGINES, Sample, run_client, samples_in

BUILD = Path(os.environ["PMUD_BUILD"]).resolve()
PROGRAMS = BUILD / "tests/targets"
QUIET = ["-e", "none", "--max-stack", "0"]


def value_in(sample: Sample, name: str) -> Any:
    values = sample.get("args", {}) | {key: sample.get(key) for key in ("retval", "results")}
    return (values | sample.get("contents", {}))[name]


class Case(unittest.TestCase):
    programs: list[str] = []
    prefix = ""
    engines = list(ENGINES)

    def client(self, *arguments: str | Path) -> str:
        done = run_client(BUILD, *arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def specs(self, program: str, functions: str) -> list[str]:
        return [own if ":" in own else f"{PROGRAMS / program}:{self.prefix}{own}"
                for own in functions.split()]

    def for_each_run(self, check: Callable[[str, list[str]], None]) -> None:
        for program in self.programs:
            for engine in self.engines:
                with self.subTest(program=program, engine=engine):
                    check(program, [*QUIET, *ENGINES[engine], "--", str(PROGRAMS / program)])

    def samples(self, program: str, functions: str, *options: str) -> list[Sample]:
        lines = self.client("probe", *self.specs(program, functions), "--format", "json", *options)
        return sorted(samples_in(lines), key=lambda sample: int(sample["time_ns"]))

    def expect(self, calls: dict[str, list[dict[str, Any]]], *options: str) -> None:
        """`calls` has some values of each call of each function."""
        def check(program: str, rest: list[str]) -> None:
            samples = self.samples(program, " ".join(calls), "-r", *(options or ["--args"]), *rest)
            for function, expected in calls.items():
                own = [one for one in samples if one["function"].endswith(function.split(":")[-1])]
                self.assertEqual(len(own), len(expected), function)
                for sample, values in zip(own, expected):
                    shown = {name: value_in(sample, name) for name in values}
                    self.assertEqual(shown, values, sample)
        self.for_each_run(check)

    def expect_filters(self, function: str, filters: dict[str, list[int]]) -> None:
        """Each filter is true of the calls with these indexes, live and in a replay."""
        def check(program: str, rest: list[str]) -> None:
            recording = Path(self.enterContext(tempfile.TemporaryDirectory())) / "trace"
            captures = [f"-af{i}={source}" for i, source in enumerate(filters)]
            self.client("record", *self.specs(program, function), "-r", "--args", *captures,
                        "-o", recording, *rest)
            replay = ["replay", str(recording), "--format", "json"]
            every = samples_in(self.client(*replay))
            for i, (source, expected) in enumerate(filters.items()):
                live = [n for n, sample in enumerate(every) if sample["args"][f"f{i}"]]
                selected = samples_in(self.client(*replay, "--if", source))
                passed = [every.index(own) for own in selected]
                self.assertEqual((live, passed), (expected, expected), source)
            first, indexes = next(iter(filters.items()))
            self.assertEqual(len(self.samples(program, function, "-r", "--if", first, *rest)),
                             len(indexes))
        self.for_each_run(check)

    def text(self, functions: str, *options: str) -> str:
        program = self.programs[0]
        return self.client("probe", *self.specs(program, functions), "-r", "--args", *QUIET,
                           *options, "--", PROGRAMS / program)


class Cxx(Case):
    programs = ["wide_values", "wide_values_libcxx"]
    # The build for arm64 is made on another machine, which has no libc++ for it.
    if os.uname().machine == "aarch64":
        programs = programs[:1]

    def test_values(self) -> None:
        users = [{"id": 1, "name": "ann"}, {"id": 2, "name": "bob"}]
        self.expect({
            "Next": [{"big": 2**64 + 5, "retval": 2**64 + 7}, {"big": -2**100, "retval": -2**100}],
            "Around": [{"retval": {"low": 100, "high": 105}}],
            "Cube": [{"retval": {"x": 200, "y": 201, "z": 202}}, {"retval": None},
                     {"retval": {"x": 0, "y": 1, "z": 2}}],
            "Greet": [{"wide": "wide é", "utf16": "sixteen 😀", "owned": "owned"}],
            "Total": [{"sizes": [11, 22, 33]}, {"sizes": []}],
            "Trim": [{"text": "--flag=1", "retval": "flag"}],
            "Name": [{"retval": "disk-x"}, {"retval": "disk-" + 30 * "x"}],
            "Views": [{"some": [1, 2, 3], "two": [1, 2], "pair": [4, 5]}],
            "Find": [{"users": users, "wanted": users[1], "retval": 4},
                     {"wanted": None, "retval": None}],
        })

    def test_expressions(self) -> None:
        self.expect({"Grow": [{"before": [8], "after": [8, 9], "count": 2}]},
                    "-abefore=*numbers", "-aafter=*numbers@return", "-acount=len(after)")
        self.expect({"Greet": [{"w": "wide é", "h": "six", "n": 6}]},
                    "-aw=arg0:wstr", "-ah=arg1:str16[3]", "-an=len(wide)")
        self.expect_filters("Total", {"sizes[1] == 22": [0], "len(sizes) == 0": [1]})
        self.expect_filters("Find", {
            'users[1].name == "bob" && wanted->id == 2': [0], "wanted == nullptr": [1],
            "*retval == 4": [0], "len(users[0].name) == 3": [0, 1], "users[2].id >= 0": []})
        self.expect_filters("Around", {"retval.high == 105": [0]})

    def test_a_limit_marks_a_cut(self) -> None:
        def check(program: str, rest: list[str]) -> None:
            few, many, chain, text = self.samples(program, "Words Follow Long", "--args", *rest)
            self.assertNotIn("cut", few)
            self.assertEqual((many["contents"]["words"], many["cut"]), (1000 * ["w"], ["words"]))
            self.assertEqual(chain["contents"]["chain"]["next"]["next"]["depth"], 3)
            self.assertIn("chain", chain["cut"])
            self.assertIn("it is over 8 levels deep", chain["missing"].values())
            self.assertEqual((text["args"]["text"], text["cut"]), (4096 * "x", ["text"]))
            short = self.samples(program, "Words", "--args", "--max-bytes", "24", *rest)[0]
            self.assertEqual((short["contents"]["words"], short["cut"]), (["one", "tw"], ["words"]))
        self.for_each_run(check)

    def test_args_and_retval_hold_no_contents(self) -> None:
        around, total, _ = self.samples("wide_values", "Around Total", "-r", "--args", *QUIET,
                                        "--", str(PROGRAMS / "wide_values"))
        self.assertIsNone(around["retval"])
        self.assertEqual(around["missing"], {"retval": "it is in contents"})
        self.assertIn("sizes._M_impl._M_start", total["args"])

    def test_text_and_csv(self) -> None:
        text = self.text("Around Total Find")
        for part in ("returned {low=100, high=105} in", "  sizes=[11,22,33]  returned 3",
                     "wanted=nullptr  returned nullopt"):
            self.assertIn(part, text)
        self.assertIn('"{""low"":100,""high"":105}"', self.text("Around", "--format", "csv"))


class Go(Case):
    programs = ["go_values"]
    prefix = "main."
    # Go is never patched.
    engines = ["uprobe"]

    def test_values(self) -> None:
        def error(kind: str, text: str) -> dict[str, str]:
            return {"type": kind, "text": text}
        errors = [
            error("*fs.PathError", "open /no/such/file: no such file or directory"),
            error("*strconv.NumError", 'strconv.Atoi: parsing "12x": invalid syntax'),
            error("*fmt.wrapError", "loading: file already closed"),
            {"type": "*main.LimitError", "value": {"Name": "disk", "Limit": 90}},
            None,
        ]
        self.expect({
            "divide": [{"retval": 4, "results": [4, 7, None]},
                       {"results": [-1, -1, error("*errors.errorString", "zero divisor")]}],
            "label": [{"parts": ["a", "bc"], "parts.len": 2, "sizes": [11, 22],
                       "retval": "disk-a-bc", "results": ["disk-a-bc"]}],
            "load": [{"results": [step, own]} for step, own in enumerate(errors)],
            "describe": [{"values": [
                {"type": "int", "value": 7}, {"type": "string", "value": "text"}, None,
                {"type": "main.Point", "value": {"X": 5, "Y": 6}},
                {"type": "[]int", "value": None}]}],
            "corners": [{"retval": [{"X": 1, "Y": 2}, {"X": 3, "Y": 4}]}],
        })

    def test_a_function_that_is_also_inlined(self) -> None:
        called = self.samples("go_values", "split", "-r", "--args", *QUIET,
                              "--", str(PROGRAMS / "go_values"))[-1]
        self.assertEqual((called["args"]["n"], called["results"]), (42, [21, True]))

    def test_expressions(self) -> None:
        self.expect_filters("divide", {"error != nil": [1], "results[2] == nil": [0],
                                       "results[1] == 7": [0]})
        self.expect_filters("label", {'parts[1] == "bc" && sizes[1] == 22': [0],
                                      "len(parts) + len(sizes) + len(prefix) == 9": [0]})
        self.expect({"load": [{"size": step} for step in range(4)]}, "-asize", "--if", "err")

    def test_text_and_totals(self) -> None:
        self.assertIn('returned (-1, -1, *errors.errorString("zero divisor"))', self.text("divide"))
        table = self.client("stat", *self.specs("go_values", "load"), "-r", "-a", "error",
                            "--by", "error", "--", PROGRAMS / "go_values")
        self.assertIn('*main.LimitError({Name="disk", Limit=90})', table)


class Rust(Case):
    programs = ["rust_values"]
    prefix = "rust_values::"

    def test_values(self) -> None:
        self.expect({
            "find": [{"limit": {"Some": 700}, "retval": {"Some": 705}},
                     {"limit": "None", "retval": "None"}],
            "parse": [{"retval": {"Ok": 815}}, {"retval": {"Err": "bad x1"}}],
            "join": [{"name": "disk", "sizes": [11, 22, 33], "retval": "disk-3"}],
            "tail": [{"retval": "flag"}],
            "handle": [{"_message": own} for own in (
                "Quit", {"Move": {"x": 1, "y": -2}}, {"Write": "hi"}, {"Pair": [7, True]})],
            "niches": [
                {"_text": {"Some": "here"}, "_flag": {"Some": "None"}, "_boxed": {"Some": -3}},
                {"_text": "None", "_flag": {"Some": {"Some": False}}, "_boxed": "None"}],
            "shared": [{"_names": ["a", "bc"], "_count": [5, "five"]}],
        })

    def test_expressions(self) -> None:
        self.expect_filters("parse", {"retval == Err": [1], "retval.Ok == 815": [0],
                                      'retval.Err ~ "bad*"': [1]})
        self.expect_filters("handle", {"_message.Move.y < 0": [1], "_message.Pair.0 == 7": [3]})
        self.expect_filters("niches", {"_text != None": [0], "_flag.Some == Some": [1]})

    def test_text(self) -> None:
        text = self.text("find handle")
        for part in ("limit=Some(700)  returned Some(705)", "=Move{x=1, y=-2}", "=Pair(7, true)"):
            self.assertIn(part, text)


class ThreadLocals(Case):
    programs = ["thread_locals"]

    def test_errno_in_the_c_library(self) -> None:
        self.expect({"libc:fopen": [{"errno": 2}, {"errno": 20}]}, "-aerrno@return")

    def test_those_of_a_program(self) -> None:
        calls = [{"request": id, "usage.bytes": 100 * id, "after": id + 1, "errno": id}
                 for id in (10, 20)]
        self.expect({"in_program": calls},
                    "-arequest", "-ausage.bytes", "-aafter=request@return", "-aerrno@return")

    def test_those_of_a_library(self) -> None:
        spec = f"{PROGRAMS}/libthread_locals_library.so:in_library"
        self.expect({spec: [{"exported": id + 2, "hidden": id + 3} for id in (10, 20)]},
                    "-aexported@return", "-ahidden@return")

    def test_a_static_program_without_debug_info(self) -> None:
        self.programs = ["thread_locals_static"]
        self.expect({"in_program": [{"request": id, "errno": id} for id in (10, 20)]},
                    "-arequest", "-aerrno@return")
