"""--container, --pod and a standing probe's pods, on this kernel and with mock runtimes."""

import csv
import json
import os
import re
import shutil
import socket
from pathlib import Path

from mock_runtimes import CRI_SOCKET, MockedCase, field
from prometheus_test import get
from rig import BUILD, PATIENCE, SOURCE, eventually, run
from traced import CLIENT, lines_of, obey

JSON = ("--format", "json")


class Containers(MockedCase):
    def test_only_the_named_container_counts_and_so_does_a_process_that_joins_it(self):
        web, other = self.podman("web"), self.podman("other")
        tracer = self.trace("stat", "puppet:f", "--container", "web", "--by", "container", *JSON)
        obey(web, "f 3")
        obey(other, "f 100")
        obey(self.enter(web.cgroup), "f 4")
        self.assertEqual(self.counts(tracer), {"web": 7})

    def test_each_runtime_gives_its_names_and_each_call_counts_once(self):
        state = Path("/run/containerd/io.containerd.runtime.v2.task/default/by-ctr")
        state.mkdir(parents=True)
        self.addCleanup(run, "rm", "-r", "/run/containerd")
        (state / "config.json").write_text(
            json.dumps({"linux": {"cgroupsPath": f"/{self.top.name}/by-ctr"}}))
        puppets = {"kept": self.podman("kept"),
                   "by-rm": self.podman("by-rm", "volatile-containers.json"),
                   "by-docker": self.docker("by-docker"),
                   "by-ctr": self.enter(self.cgroup(self.top / "by-ctr"))}
        named = [word for name in puppets for word in ("--container", name)]
        for words in (named, [*named, "--fast"], [*named, "-r", "--fast"], [*named, "-r"]):
            with self.subTest(words):
                tracer = self.trace("stat", "/app/puppet:f", *words, "--by", "container", *JSON)
                for calls, puppet in enumerate(puppets.values(), 1):
                    obey(puppet, f"f {calls}")
                self.assertEqual(self.counts(tracer),
                                 {"kept": 1, "by-rm": 2, "by-docker": 3, "by-ctr": 4})
        namesake = self.podman("by-ctr")
        self.assertIn(f"Name one of {namesake.id[:12]}, default/by-ctr",
                      self.refusal("list", "--container", "by-ctr"))
        self.assertIn("/app/puppet", run(CLIENT, "list", "--container", "default/by-ctr"))

    def test_a_trace_of_every_process_tells_containers_from_the_host(self):
        web, host = self.podman("web"), self.ready(self.image / "app/puppet")
        spec = f"{self.image}/app/puppet:f"
        totals = self.trace("stat", spec, "--by", "container", *JSON)
        record = self.trace("record", spec, "-o", "all.pmud")
        obey(web, "f 2")
        obey(host, "f 3")
        self.assertEqual(self.counts(totals), {"web": 2, "None": 3})
        self.finish(record)

        def replay(*words):
            return run(CLIENT, "replay", self.folder / "all.pmud", *words)
        samples = lines_of(replay(*JSON), "sample")
        self.assertEqual([sample.get("container") for sample in samples], ["web"] * 2 + [None] * 3)
        self.assertEqual(len(lines_of(replay("--if", 'container == "web"', *JSON), "sample")), 2)
        self.assertRegex(replay("--by", "container"), r"(?s)3 .* - .*2 .* web ")
        self.assertRegex(replay(), r"^[0-9.]+ +web +puppet ")
        rows = csv.DictReader(replay("--format", "csv").splitlines())
        self.assertEqual([row["container"] for row in rows], ["web"] * 2 + [""] * 3)

    def test_a_patched_process_has_its_container_in_each_sample(self):
        web = self.podman("web")
        for stack in ("0", "8"):
            tracer = self.trace("probe", "puppet:f", "--fast", "-p", web.pid, "-e", "none",
                                "--max-stack", stack, *JSON)
            obey(web, "f 500")
            samples = lines_of(self.finish(tracer), "sample")
            self.assertEqual([sample["container"] for sample in samples], ["web"] * 500)

    def test_a_file_is_looked_for_inside_and_never_on_the_host(self):
        web = self.podman("web")
        self.assertIn("the container has no library, command or file named \"libsqlite3\"",
                      self.refusal("stat", "libsqlite3:sqlite3_open", "--container", "web"))
        self.assertIn("the container has no",
                      self.refusal("stat", "/usr/bin/ls:main", "--container", "web"))
        tracer = self.trace("stat", "later:f", "--container", web.id[:6], *JSON)
        obey(web, "f 100")
        web.stdin.write(b"exec /usr/local/bin/later\n")
        eventually(lambda: web.out.read_text().count("ready") == 2)
        obey(web, "f 5")
        self.assertEqual(self.counts(tracer), {"": 5})

    def test_a_script_of_the_programs_name_is_passed_over(self):
        script = self.image / "usr/local/bin/puppet"
        script.write_text("#!/bin/sh\nexec /app/puppet\n")
        script.chmod(0o755)
        web = self.podman("web")
        tracer = self.trace("stat", "puppet:f", "--container", "web", *JSON)
        obey(web, "f 5")
        self.assertEqual(self.counts(tracer), {"": 5})

    def test_the_newest_version_of_a_library_is_meant(self):
        (self.image / "usr/lib").mkdir(exist_ok=True)
        for version in (2, 10, 1, 9):
            shutil.copy(BUILD / "tests/targets/libpick.so",
                        self.image / f"usr/lib/libpick.so.{version}")
        self.podman("web")
        self.assertIn("/usr/lib/libpick.so.10\n",
                      run(CLIENT, "explain", "libpick:pick", "--container", "web"))

    def test_the_trace_ends_with_its_container(self):
        web = self.podman("web")
        tracer = self.trace("stat", "puppet:f", "--container", "web", *JSON)
        obey(web, "f 6")
        web.close()
        self.remove(web.cgroup)
        self.remove(web.cgroup.parent)
        self.assertEqual(tracer.wait(PATIENCE), 0)
        self.assertIn("web has stopped", tracer.err.read_text())
        self.assertEqual(lines_of(tracer.out.read_text(), "stat")[0]["count"], 6)

    def test_a_detached_session_is_listed_with_its_container(self):
        web = self.podman("web")
        self.daemon("pmud.sock")
        daemon = ("--socket", self.folder / "pmud.sock")
        session = run(CLIENT, "stat", "puppet:f", "--container", "web", "--by", "container",
                      "--detach", *daemon).strip()
        obey(web, "f 2")
        [listed] = lines_of(run(CLIENT, "sessions", *JSON, *daemon), "session")
        self.assertEqual((listed["cgroups"], listed["samples"]), (["web"], None))
        [row] = lines_of(run(CLIENT, "stop", session, *JSON, *daemon), "stat")
        self.assertEqual((row["key"], row["count"]), ({"container": "web"}, 2))

    def test_a_wrong_name_gets_the_right_ones(self):
        self.assertIn("sees none", self.refusal("stat", "libc:free", "--container", "web"))
        self.podman("frontend")
        self.assertIn('Did you mean "frontend"', self.refusal("list", "--container", "frontned"))
        self.assertIn("There is frontend", self.refusal("list", "--container", "web"))
        self.assertIn("target of its own",
                      self.refusal("stat", "libc:free", "--container", "frontend", "-p", 1))
        self.assertIn("empty value", self.refusal("stat", "libc:free", "--container", ""))

    def test_a_cgroup_that_a_user_names_after_a_container_does_not_get_its_name(self):
        web = self.podman("web")
        given = self.cgroup(self.top / "given")
        os.chown(given, 65534, 65534)
        impostor = self.enter(self.cgroup(given / f"libpod-{web.id}.scope"))
        tracer = self.trace("stat", f"{self.image}/app/puppet:f", "--by", "container", *JSON)
        obey(web, "f 1")
        obey(impostor, "f 2")
        self.assertEqual(self.counts(tracer), {"web": 1, web.id[:12]: 2})

    def test_a_name_stays_text(self):
        web = self.podman("=we\x1b[2Jb")
        tracer = self.trace("stat", "puppet:f", "--container", web.id, "--by", "container")
        obey(web, "f 1")
        self.assertIn("=we\\x1b[2Jb", self.finish(tracer))

    def test_a_captured_value_keeps_the_name_container(self):
        puppet = self.ready(self.copy("puppet"))
        tracer = self.trace("stat", "puppet:f", "-p", puppet.pid, "-a", "container=7",
                            "--by", "container", *JSON)
        obey(puppet, "f 2")
        self.assertEqual(self.counts(tracer), {"7": 2})

    def test_an_older_recording_does_not_claim_that_there_was_no_container(self):
        old = SOURCE / "tests/recordings/v1.2.pmud"
        self.assertIn("does not say which containers",
                      self.refusal("replay", old, "--by", "container"))


class Pods(MockedCase):
    def test_a_pod_covers_its_containers_and_those_that_start_later(self):
        self.serve_cri()
        # So many labels make an answer that needs more than one window of HTTP/2.
        self.sandboxes += field(1, field(5, field(1, "k") + field(2, "v" * 200_000)))
        shop, test = self.pod("shop", "web"), self.pod("test", "web")
        app, neighbour = self.container(shop, "app"), self.container(test, "app")
        tracer = self.trace("stat", "puppet:f", "--pod", "shop/web", "--by", "pod,container", *JSON)
        both = self.trace("stat", "puppet:f", "--pod", "shop/web", "--pod", "test/web",
                          "--by", "pod", *JSON)
        one = self.trace("probe", "puppet:f", "--container", "test/web/app", *JSON)
        obey(app, "f 2")
        obey(neighbour, "f 1")
        obey(self.container(shop, "sidecar"), "f 30")
        self.assertEqual(self.counts(tracer), {"shop/web/app": 2, "shop/web/sidecar": 30})
        self.assertEqual(self.counts(both), {"shop/web": 32, "test/web": 1})
        [sample] = lines_of(self.finish(one), "sample")
        self.assertEqual([sample[key] for key in ("namespace", "pod", "container")],
                         ["test", "web", "app"])

        self.assertIn("Name one of shop/web, test/web", self.refusal("list", "--pod", "web"))
        self.assertIn("shop/web/app", self.refusal("list", "--container", "app"))
        self.assertIn('Did you mean "shop/web"', self.refusal("list", "--pod", "shop/wbe"))

    def test_a_runtime_that_does_not_answer_is_named(self):
        app = self.container(self.pod("shop", "web"), "app")
        Path(CRI_SOCKET).parent.mkdir(exist_ok=True)
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(CRI_SOCKET)
        self.addCleanup(os.unlink, CRI_SOCKET)
        self.assertIn(CRI_SOCKET, self.refusal("list", "--pod", "shop/web"))
        tracer = self.trace("stat", f"{self.image}/app/puppet:f", "--by", "container", *JSON)
        obey(app, "f 2")
        short_id = re.search("[0-9a-f]{12}", app.cgroup.name)[0]
        self.assertEqual(self.counts(tracer), {short_id: 2})
        self.assertIn("shown by their ids", tracer.err.read_text())

    def test_a_stuck_runtime_is_not_asked_again_for_each_container(self):
        pod = self.pod("shop", "web")
        Path(CRI_SOCKET).parent.mkdir(exist_ok=True)
        stuck = self.enterContext(socket.socket(socket.AF_UNIX))
        stuck.bind(CRI_SOCKET)
        self.addCleanup(os.unlink, CRI_SOCKET)
        stuck.listen()
        tracer = self.trace("probe", f"{self.image}/app/puppet:f", *JSON)
        for count, name in enumerate(("first", "second"), 1):
            obey(self.container(pod, name), "f 1")
            eventually(lambda: tracer.out.read_text().count('"sample"') == count)
        stuck.accept()[0].close()
        stuck.setblocking(False)
        self.assertRaises(BlockingIOError, stuck.accept)

    def test_a_sidecar_whose_file_lacks_the_function_is_left_out(self):
        self.serve_cri()
        pod, image = self.pod("shop", "web"), self.make_image("sidecar")
        run("strip", "--strip-symbol=f", image / "app/puppet")
        app = self.container(pod, "app")
        self.container(pod, "sidecar", image)
        tracer = self.trace("stat", "puppet:f", "--pod", "shop/web", *JSON)
        obey(app, "f 2")
        self.assertEqual(self.counts(tracer), {"": 2})
        self.assertIn('no function "f"', tracer.err.read_text())

    def test_kubectl_pmud_traces_a_node_on_which_one_of_the_pods_has_gone(self):
        self.serve_cri()
        app = self.container(self.pod("shop", "web"), "app")
        self.daemon("pmud.sock")
        pods = [{"namespace": "shop", "name": name, "label": "app=web"} for name in ("web", "gone")]
        pods.append({"namespace": "pmud", "name": "pmud", "label": "app.kubernetes.io/name=pmud"})
        cluster = self.folder / "cluster.json"
        cluster.write_text(json.dumps({
            "client": str(CLIENT), "pods": [pod | {"node": "east"} for pod in pods],
            "nodes": {"east": {"socket": str(self.folder / "pmud.sock")}}}))
        (self.folder / "kubectl").symlink_to(SOURCE / "tests/cluster/stand_in_kubectl.py")
        for choice in ([], ["-c", "app"]):
            tracer = self.start("env", f"PATH={self.folder}", f"STAND_IN_CLUSTER={cluster}",
                                CLIENT.with_name("kubectl-pmud"), "stat", "puppet:f", "-n", "shop",
                                "-l", "app=web", "--by", "pod", *JSON, *choice)
            tracer.says("attached")
            obey(app, "f 2")
            self.assertEqual(self.counts(tracer), {"shop/web": 2})
            self.assertIn("left out as not running: shop/gone", tracer.err.read_text())


CONFIG = """
[metrics]
listen = "127.0.0.1:0"
[[probe]]
name = "work"
spec = "puppet:f"
pods = "app=web"
"""


class StandingProbes(MockedCase):
    def test_it_follows_its_selector_as_pods_come_and_go(self):
        self.serve_cri()
        (self.folder / "pmud.toml").write_text(CONFIG)
        first = self.pod("shop", "web-1", app="web")
        app = self.container(first, "app")
        other = self.container(self.pod("shop", "db", app="db"), "app")
        daemon = self.daemon("pmud.sock", "--config", "pmud.toml")
        url = daemon.says(r"http://\S+/metrics")[0]

        def calls():
            pattern = r'pmud_calls_total{probe="work",namespace="shop",pod="(.*)",container="app",'
            return dict(re.findall(pattern + r'function="f"} (\d+)', get(url)))

        def await_attachments(count):
            eventually(lambda: daemon.err.read_text().count("attached to 1 site") == count,
                       daemon.err.read_text)

        await_attachments(1)
        late = self.container(self.pod("shop", "web-2", app="web"), "app", self.make_image("new"))
        await_attachments(2)
        for puppet, count in ((app, 5), (late, 7), (other, 100)):
            obey(puppet, f"f {count}")
        self.assertEqual(calls(), {"web-1": "5", "web-2": "7"})

        app.close()
        self.remove(app.cgroup)
        eventually(lambda: 'pmud_probe_containers{probe="work"} 1\n' in get(url))
        restarted = self.container(first, "app")
        await_attachments(3)
        obey(restarted, "f 10")
        self.assertEqual(calls(), {"web-1": "15", "web-2": "7"})
        self.assertIn('pmud_probe_up{probe="work"} 1\n', get(url))
        run("promtool", "check", "metrics", input=get(url))
        self.stop(daemon)

    def test_it_is_down_if_a_matching_pod_lacks_the_file(self):
        self.serve_cri()
        (self.folder / "pmud.toml").write_text(CONFIG.replace("puppet:f", "libsqlite3:*"))
        self.container(self.pod("shop", "web-1", app="web"), "app")
        daemon = self.daemon("pmud.sock", "--config", "pmud.toml")
        daemon.says("no container of shop/web-1 has libsqlite3")
        self.assertIn('pmud_probe_up{probe="work"} 0\n', get(daemon.says(r"http://\S+/metrics")[0]))

    def test_it_takes_the_library_that_a_later_process_has_mapped(self):
        self.serve_cri()
        (self.folder / "pmud.toml").write_text(CONFIG.replace("puppet:f", "libown:in_first"))
        pod = self.pod("shop", "web-1", app="web")
        (self.image / "usr/lib").mkdir(exist_ok=True)
        for folder in ("app", "usr/lib"):
            shutil.copy(BUILD / "tests/targets/libfirst.so", self.image / folder / "libown.so")
        first = self.container(pod, "app")
        self.enter(first.cgroup, preload="/app/libown.so")
        daemon = self.daemon("pmud.sock", "--config", "pmud.toml")
        daemon.says("attached to 1 site in /app/libown.so")

    def test_it_asks_again_if_only_podmans_storage_has_named_a_container(self):
        (self.folder / "pmud.toml").write_text(CONFIG)
        app = self.container(self.pod("shop", "web-1", app="web"), "app")
        storage = self.folder / "overlay-containers"
        storage.mkdir()
        (storage / "containers.json").write_text(json.dumps(
            [{"id": cgroup.name[-70:-6], "names": [f"k8s_{number}"]}
             for number, cgroup in enumerate(app.cgroup.parent.glob("*.scope"))]))
        Path(CRI_SOCKET).parent.mkdir(exist_ok=True)
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(CRI_SOCKET)
        daemon = self.daemon("pmud.sock", "--config", "pmud.toml")
        daemon.says("could not be asked")
        os.unlink(CRI_SOCKET)
        self.serve_cri()
        daemon.says("attached to 1 site")
