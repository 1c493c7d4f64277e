"""kubectl pmud over two real daemons, with a stand-in for kubectl. tests/cluster has a real one."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

from rig import BUILD, PATIENCE, SOURCE, Case, Process, eventually, run

CLIENT = BUILD / "bin/pmuclient"
Json = dict[str, Any]


class TwoNodes(Case):
    """The pods web-1 and web-2 are on east, and web-3, which has another build, is on west."""

    def setUp(self) -> None:
        super().setUp()
        self.daemons = {node: self.daemon(f"{node}.sock") for node in ("east", "west")}
        self.nodes: Json = {node: {"socket": f"{self.folder}/{node}.sock"} for node in self.daemons}
        self.pods: list[Json] = []
        self.puppets: dict[str, Process] = {}
        for node, build in (("east", "puppet"), ("west", "puppet_with_run_path")):
            (self.folder / node).mkdir()
            self.copy(build, f"{node}/web")
            self.add_pmud(node)
        for name, node in (("web-1", "east"), ("web-2", "east"), ("web-3", "west")):
            self.add_puppet(name, node)
        self.add_puppet("db", "east", label="app=db")
        (self.folder / "kubectl").symlink_to(SOURCE / "tests/cluster/stand_in_kubectl.py")
        self.enterContext(mock.patch.dict(os.environ, {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "STAND_IN_CLUSTER": f"{self.folder}/cluster.json"}))

    def add_pod(self, name: str, node: str, **fields: object) -> None:
        pod = {"namespace": "default", "name": name, "node": node, "label": "app=web"}
        self.pods.append(pod | fields)

    def add_pmud(self, node: str) -> None:
        self.add_pod(f"pmud-{node}", node, namespace="pmud", label="app.kubernetes.io/name=pmud")

    def add_puppet(self, name: str, node: str, **fields: object) -> None:
        puppet = self.puppets[name] = self.start(self.folder / node / "web")
        eventually(lambda: "ready" in puppet.out.read_text())
        self.add_pod(name, node, pid=puppet.pid, **fields)

    def tell(self, pod: str, line: str) -> None:
        puppet = self.puppets[pod]
        before = puppet.out.read_text().count("done")
        puppet.stdin.write(f"{line}\n".encode())
        eventually(lambda: puppet.out.read_text().count("done") > before)

    def call(self) -> None:
        for pod, calls in (("web-1", 100), ("web-2", 20), ("web-3", 3), ("db", 4000)):
            self.tell(pod, f"f {calls}")

    def describe_cluster(self) -> None:
        cluster = {"client": str(CLIENT), "pods": self.pods, "nodes": self.nodes}
        (self.folder / "new.json").write_text(json.dumps(cluster))
        (self.folder / "new.json").replace(self.folder / "cluster.json")

    def plugin(self, words: str) -> Process:
        self.describe_cluster()
        return self.start(BUILD / "bin/kubectl-pmud", *words.split())

    def trace(self, words: str) -> Process:
        client = self.plugin(f"{words} -l app=web")
        client.says("attached")
        return client

    def end(self, client: Process, status: int = 0) -> str:
        client.send_signal(signal.SIGINT)
        self.assertEqual(client.wait(PATIENCE), status, client.err.read_text())
        return client.out.read_text()

    def replay(self, words: str, status: int = 0) -> str:
        done = subprocess.run([CLIENT, "replay", *words.split()], cwd=self.folder, text=True,
                              capture_output=True, timeout=PATIENCE)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout

    def kubectl_runs(self) -> list[Json]:
        return lines_of((self.folder / "cluster.json.log").read_text())


def lines_of(text: str) -> list[Json]:
    """The last line may not be whole yet."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def counts_by(key: str, lines: list[Json]) -> dict[object, int]:
    counts: Counter[object] = Counter()
    for line in lines[:-1]:
        counts[line.get("key", line)[key]] += line.get("count", 1)
    return dict(counts)


def failures_in(summary: Json) -> dict[str, str]:
    return {failed["host"]: failed["reason"] for failed in summary.get("failed_hosts", [])}


class Merging(TwoNodes):
    def test_stat_counts_exactly_with_both_engines(self) -> None:
        for engine in ("uprobe", "patch"):
            client = self.trace(f"stat web:f -r --by pid --format json --engine {engine}")
            self.call()
            lines = lines_of(self.end(client))
            self.assertEqual(counts_by("host", lines), {"east": 120, "west": 3})
            self.assertEqual(counts_by("pid", lines)[self.puppets["web-2"].pid], 20)
            self.assertEqual((lines[-1]["hits"], failures_in(lines[-1])), (123, {}))

    def test_hits_come_in_the_order_of_time_while_the_trace_runs(self) -> None:
        client = self.trace("probe web:f web:g --max-stack 0 --format json")
        for _ in range(3):
            self.tell("web-3", "g 1")
            self.tell("web-1", "f 1")
        eventually(lambda: client.out.read_text().count('"sample"') == 6)
        *samples, _ = lines_of(self.end(client))
        self.assertEqual([(sample["host"], sample["function"]) for sample in samples],
                         [("west", "g"), ("east", "f")] * 3)

    def test_a_recording_replays_what_a_live_view_shows(self) -> None:
        options = "web:f -r -a noise=arg0:u64 -e none"
        live = self.trace(f"probe {options} --format json")
        recorder = self.trace(f"record {options} -o all.pmud")
        self.call()
        self.end(recorder)

        def essence(text: str) -> list[object]:
            return [(line["host"], line["pid"], line["args"], line["stack"])
                    for line in lines_of(text)[:-1]]
        shown = essence(self.end(live))
        self.assertEqual(len(shown), 123)
        self.assertCountEqual(essence(self.replay("all.pmud --format json")), shown)
        by_pid = lines_of(self.replay("all.pmud --format json --by pid"))
        self.assertEqual(counts_by("host", by_pid), {"east": 120, "west": 3})
        # Its threads keep their hosts when it is merged again.
        shutil.copy(self.folder / "all.pmud", self.folder / "copy.pmud")
        twice = lines_of(self.replay("all.pmud copy.pmud --format json --by host"))
        self.assertEqual(counts_by("host", twice), {"east": 240, "west": 6})

    def test_a_recording_keeps_where_the_time_went(self) -> None:
        client = self.trace("record libc:read --why -o why.pmud")
        self.tell("web-3", "f 1")
        self.tell("web-3", "f 1")
        self.end(client)
        sample = lines_of(self.replay("why.pmud --format json"))[0]
        self.assertEqual((sample["host"], sample["why"]["waits"][0]["kind"]), ("west", "pipe"))
        self.assertEqual(sample["why"]["waits"][0]["waker"]["host"], "west")

    def test_every_format_has_all_the_hits(self) -> None:
        clients = [self.plugin(f"stat web:f -l app=web --format {name} --max-stack 0")
                   for name in ("folded", "flamegraph", "pprof")]
        clients += [self.plugin(f"probe web:f -r -l app=web --format {name} --max-stack 0")
                    for name in ("text", "csv", "perf", "perfetto")]
        clients.append(self.plugin("probe web:f -l app=web --format tree"))
        clients.append(self.plugin("top web:f -l app=web"))
        for client in clients:
            client.says("attached")
        self.call()
        for client in clients:
            client.send_signal(signal.SIGINT)
        for client in clients:
            self.assertEqual(client.wait(PATIENCE), 0, client.err.read_text())
            said = client.out.read_bytes() + client.err.read_bytes()
            self.assertIn(b"123 hits, 123 samples, 0 lost", said, client.args)

    def test_top_takes_over_the_terminal_and_opens_a_row_to_its_stacks(self) -> None:
        self.describe_cluster()
        terminal, far = pty.openpty()
        self.addCleanup(os.close, terminal)
        command = [BUILD / "bin/kubectl-pmud", "top", "web:f", "-i", "100ms", "-l", "app=web",
                   "--max-stack", "20"]
        top = subprocess.Popen(["setsid", "-c", *command], stdin=far, stdout=far, stderr=far,
                               env=os.environ | {"TERM": "screen"})
        self.addCleanup(top.kill)
        os.close(far)

        def wait_for(text: bytes) -> None:
            seen = b""
            while text not in seen:
                self.assertTrue(select.select([terminal], [], [], PATIENCE)[0], seen)
                seen += os.read(terminal, 4096)

        wait_for(b"\x1b[?1049h")
        self.tell("web-3", "f 3")
        wait_for(b"100.0%")
        os.write(terminal, b"\r")
        wait_for(b"obey")
        os.write(terminal, b"q")
        wait_for(b"3 hits, 3 samples, 0 lost")
        self.assertEqual(top.wait(PATIENCE), 0)

    def test_intervals_come_while_the_trace_runs_and_add_up(self) -> None:
        client = self.trace("stat web:f -i 100ms --by host --format json")
        for calls in (3, 6):
            self.call()
            eventually(lambda: sum(line["count"] for line in lines_of(client.out.read_text())
                                   if line["key"]["host"] == "west") == calls)
        lines = lines_of(self.end(client))
        self.assertEqual(counts_by("host", lines), {"east": 240, "west": 6})
        intervals = sorted({(line["from_ns"], line["to_ns"]) for line in lines[:-1]})
        self.assertGreater(len(intervals), 1)
        for earlier, later in zip(intervals, intervals[1:]):
            self.assertLessEqual(earlier[1], later[0])

    def test_a_count_or_a_duration_ends_every_node(self) -> None:
        client = self.trace("record web:f --max-stack 0 -n 5 -o five.pmud")
        self.tell("web-1", "f 3")
        self.tell("web-3", "f 3")
        self.assertEqual(client.wait(PATIENCE), 0)
        self.assertIn("-n 5 is taken for --count 5", client.err.read_text())
        *samples, summary = lines_of(self.replay("five.pmud --format json"))
        self.assertEqual((len(samples), summary["samples"]), (5, 5))
        self.assertEqual(summary["hits"], 5 + summary["skipped"])
        self.assertEqual(self.trace("stat web:f -d 100ms").wait(PATIENCE), 0)

    def test_pods_are_chosen_as_kubectl_chooses_them(self) -> None:
        self.add_puppet("web-4", "west", namespace="shop")
        self.add_pod("web-5", "", namespace="shop", phase="Pending")
        for choice, traced in (("-lapp=web -n shop --context=prod", "1 pod on 1 node"),
                               ("-A --selector=app=web -c app", "4 pods on 2 nodes"),
                               ("--pod db --pod shop/web-4", "2 pods on 2 nodes")):
            client = self.plugin(f"stat web:f -d 1ms {choice}")
            self.assertEqual(client.wait(PATIENCE), 0, client.err.read_text())
            self.assertIn(f"attached to {traced}\n", client.err.read_text())
            self.assertEqual("not running: shop/web-5" in client.err.read_text(), "app=" in choice)
        has_context = ["--context=prod" in each["words"] for each in self.kubectl_runs()]
        self.assertEqual(has_context[:5], [True, True, True, True, False])
        lister = self.plugin("list web:f --pod web-3")
        self.assertEqual((lister.wait(PATIENCE), lister.out.read_text()), (0, "web:f\n"))

    def test_a_pod_that_starts_during_the_trace_is_named(self) -> None:
        client = self.trace("stat web:f")
        self.add_pod("web-new", "west")
        self.describe_cluster()
        self.end(client)
        self.assertIn("are not in it: default/web-new\n", client.err.read_text())

    def test_what_cannot_work_is_refused(self) -> None:
        for words, status, reason in (
            ("stat web:f", 2, "no pods are chosen"),
            ("stat web:f -l", 2, "--selector has no value"),
            ("stat web:f -l a=b -l c=d", 2, "given twice"),
            ("stat web:f -l app=web -A -n shop", 2, "Keep one"),
            ("stat web:f --pod shop/web-1 -n test", 2, "would have no effect"),
            ("stat web:f -l app=web -p 1", 2, "about one machine"),
            ("stat web:f -l app=web --detach", 2, "standing probe"),
            ("stat web:f -l app=web -- sleep 1", 2, "starts no command"),
            ("stat web:f -l app=web --by nothing", 2, "--by has no"),
            ("stat web:f --pod a,b", 2, "is neither"),
            ("record web:f -l app=web --last 1s -o x", 2, "one window"),
            ("leaks -l app=web", 2, "cannot be merged"),
            ("doctor", 2, "about one daemon"),
            ("stat web:f -l app=none", 1, "no pod matches"),
            ("stat web:f -l app=web -c none", 1, "no container none"),
            ("stat web:f -l app=web --pmud-namespace none", 1, "there is no pmud"),
            ("stat web:none -l app=web", 1, "no node could be traced"),
            ("stat web:f -l app=web --if none>1", 2, '"none"'),
        ):
            client = self.plugin(words)
            self.assertEqual(client.wait(PATIENCE), status, words)
            self.assertIn(reason, client.err.read_text())
            self.assertEqual(client.out.read_text(), "")


class Failures(TwoNodes):
    def test_nodes_that_cannot_begin_are_named_live_and_on_replay(self) -> None:
        self.nodes |= {"refuses": {"error": "Error from server (Forbidden)"}, "hangs": {"hangs": 1}}
        for node in ("refuses", "hangs", "bare"):
            self.add_pod(f"web-{node}", node)
            if node != "bare":
                self.add_pmud(node)
        client = self.trace("record web:f -o some.pmud --timeout 8s")
        self.call()
        self.end(client, status=6)
        summary = lines_of(self.replay("some.pmud --format json", status=6))[-1]
        self.assertEqual((summary["hits"], failures_in(summary)), (123, {
            "bare": "no pmud pod is running there",
            "hangs": "it was silent for 8.00s before its trace began",
            "refuses": "Error from server (Forbidden)"}))
        for text in (client.err.read_text(), self.replay("some.pmud --format stat", status=6)):
            self.assertRegex(text, r"123 samples.*Hits are missing from bare \(no pmud.*refuses")

    def test_the_counts_of_a_recording_that_lacks_a_node_fail_no_build(self) -> None:
        for name, status in (("all", 0), ("some", 6)):
            client = self.trace(f"record web:f -o {name}.pmud")
            self.call()
            self.end(client, status)
            self.nodes["west"] = {"error": "Error from server (Forbidden)"}
        done = subprocess.run([CLIENT, "diff", "all.pmud", "some.pmud", "--fail-if", "calls < -1%"],
                              cwd=self.folder, text=True, capture_output=True, timeout=PATIENCE)
        self.assertIn("0 failed, 0 passed, 1 undecided", done.stderr)

    def test_list_gives_up_on_a_silent_node(self) -> None:
        self.nodes["west"] = {"hangs": 1}
        lister = self.plugin("list web:f --pod web-3 --timeout 2s")
        self.assertEqual(lister.wait(PATIENCE), 1)
        self.assertIn("has not answered for 2.00s", lister.err.read_text())

    def test_a_node_that_is_cut_off_keeps_what_it_had_sent(self) -> None:
        client = self.trace("probe web:f --format json")
        self.call()
        eventually(lambda: client.out.read_text().count('"sample"') == 123)
        west = next(each for each in self.kubectl_runs() if "pmud-west" in each["words"])
        os.kill(west["pid"], signal.SIGKILL)
        client.says("west has failed")
        self.call()
        lines = lines_of(self.end(client, status=6))
        self.assertEqual(counts_by("host", lines), {"east": 240, "west": 3})
        self.assertEqual((lines[-1]["hits"], failures_in(lines[-1])),
                         (243, {"west": "it was cut off"}))

    def test_a_daemon_that_exits_in_good_order_is_a_failure_too(self) -> None:
        client = self.trace("stat web:f --format json")
        self.call()
        self.stop(self.daemons["west"])
        client.says("west has failed")
        summary = lines_of(self.end(client, status=6))[-1]
        self.assertEqual(summary["hits"], 123)
        self.assertIn("ended early", failures_in(summary)["west"])

    def test_a_stuck_daemon_holds_up_no_other_node(self) -> None:
        client = self.trace("probe web:f --format json --timeout 8s")
        self.daemons["west"].send_signal(signal.SIGSTOP)
        self.tell("web-1", "f 7")
        eventually(lambda: client.out.read_text().count('"sample"') == 7)
        summary = lines_of(self.end(client, status=6))[-1]
        self.assertEqual(failures_in(summary), {"west": "it was silent for 8.00s"})

    def test_a_client_that_falls_behind_counts_what_it_loses_and_fails_no_node(self) -> None:
        client = self.trace("record web:g -a arg0 --max-stack 0 -e none --buffer 64K -o all.pmud")
        client.send_signal(signal.SIGSTOP)
        self.tell("web-1", "g 200000")
        client.send_signal(signal.SIGCONT)
        self.tell("web-3", "g 3")
        self.end(client)
        lines = lines_of(self.replay("all.pmud --format json --by host"))
        *rows, summary = lines
        self.assertEqual(counts_by("host", lines)["west"], 3)
        self.assertGreater(summary["lost"], 0)
        self.assertEqual(sum(row["count"] for row in rows) + summary["lost"], 200_003)

    def test_a_killed_client_leaves_no_trace_running(self) -> None:
        client = self.trace("probe web:f")
        client.kill()
        for node in self.nodes.values():
            eventually(lambda: not run(CLIENT, "sessions", "--socket", node["socket"]))
        relays = [Path(f"/proc/{each['pid']}/exe") for each in self.kubectl_runs()]
        eventually(lambda: not any(relay.exists() for relay in relays))


class WatchedConfig(Case):
    def test_a_config_that_is_swapped_as_a_config_map_is_takes_effect(self) -> None:
        program = self.copy("puppet")

        def publish(version: str, text: str) -> None:
            (self.folder / version).mkdir()
            (self.folder / version / "pmud.toml").write_text(text)
            (self.folder / "new").symlink_to(version)
            (self.folder / "new").replace(self.folder / "data")

        publish("1", "")
        daemon = self.daemon("sock", "--config", "data/pmud.toml", "--watch-config")
        publish("2", f'[[probe]]\nspec = "{program}:f"\n')
        daemon.says("attached to")
        publish("3", "sepc = 1\n")
        daemon.says("kept the old config")
        self.assertEqual(daemon.err.read_text().count("reloaded"), 1)
        self.stop(daemon)
