"""pmud's service beside real container runtimes. runtimes-test runs this in a guest."""

import glob
import os
import shutil

from rig import PATIENCE, SOURCE, eventually, run
from traced import CLIENT, TracingCase, lines_of, obey

IMAGE = os.environ["PMUD_TEST_IMAGE"]
JSON = ("--format", "json")
PODMAN_RUN = ("podman", "run", "-i", "--rm", "--network=none", "--name")
DROP_INS = "/etc/systemd/system/pmud.service.d"


def restart_service():
    run("systemctl", "daemon-reload")
    run("systemctl", "restart", "pmud")


def setUpModule():
    assert not glob.glob("/lib/ld-musl*")
    # The guest's root is an overlay, which cannot hold the layers of another.
    for folder in ("/var/lib/containers", "/var/lib/containerd", "/var/lib/docker", "/home"):
        os.makedirs(folder, exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "storage", folder)
    run("dpkg", "-i", os.environ["PMUD_TEST_PACKAGE"])
    os.mkdir(DROP_INS)
    run("podman", "import", IMAGE, "localhost/puppet")


class Runtimes(TracingCase):
    def check(self, name, puppet, enter):
        """`enter` is the runtime's command that starts one more process in the container."""
        def trace(*words):
            return self.trace(*words, "--container", name, *JSON)

        totals = trace("stat", "libc:random", "--by", "container")
        self.assertIn("ld-musl", totals.err.read_text())
        samples = trace("probe", "/app/puppet:f", "-r")
        obey(puppet, "f 3")
        obey(self.ready(*enter, "/app/puppet"), "f 4")
        self.assertEqual(self.counts(totals), {name: 7})
        calls = lines_of(self.finish(samples), "sample")
        self.assertEqual([call["container"] for call in calls], [name] * 7)
        self.assertLessEqual({"f", "obey", "main"}, {at["function"] for at in calls[0]["stack"]})

    def check_fast(self, name, puppet, engine):
        tracer = self.trace("stat", "puppet:f", "--fast", "--container", name, "--by", "container",
                            *JSON)
        obey(puppet, "f 500")
        self.assertEqual(self.counts(tracer), {name: 500})
        summary = lines_of(tracer.out.read_text(), "summary")[0]
        self.assertEqual(summary["engines"][engine]["hits"], 500, tracer.err.read_text())
        return tracer.err.read_text()

    def check_that_the_service_names_it(self, name, puppet):
        """With -p, the client does not say what the container is called."""
        pid = lines_of(self.first_sample(name, puppet), "sample")[0]["pid"]
        tracer = self.trace("stat", "puppet:f", "-p", pid, "--by", "container", *JSON)
        obey(puppet, "f 2")
        self.assertEqual(self.counts(tracer), {name: 2})

    def first_sample(self, name, puppet):
        tracer = self.trace("probe", "puppet:f", "--container", name, *JSON)
        obey(puppet, "f 1")
        return self.finish(tracer)

    def test_podman(self):
        web = self.ready(*PODMAN_RUN, "web", "puppet", "/app/puppet")
        self.check("web", web, ("podman", "exec", "-i", "web"))
        self.check_that_the_service_names_it("web", web)
        self.assertIn("seccomp", self.check_fast("web", web, "uprobe"))
        shutil.copy(SOURCE / "examples/no-seccomp.conf", DROP_INS)
        self.addCleanup(restart_service)
        self.addCleanup(os.unlink, f"{DROP_INS}/no-seccomp.conf")
        restart_service()
        self.check_fast("web", web, "patch")

        twin = self.ready(*PODMAN_RUN, "twin", "puppet", "/app/puppet")
        tracer = self.trace("stat", "libc:random", "--container", "web", "--container", "twin",
                            "--by", "container", *JSON)
        for puppet, calls in ((web, 5), (twin, 6)):
            obey(puppet, f"f {calls}")
        run("podman", "kill", "web", "twin")
        self.assertEqual(tracer.wait(PATIENCE), 0)
        rows = lines_of(tracer.out.read_text(), "stat")
        self.assertEqual([(row["key"]["container"], row["count"]) for row in rows],
                         [("twin", 6), ("web", 5)])

    def test_containerd(self):
        run("systemctl", "start", "containerd")
        run("podman", "save", "-o", "/run/puppet.tar", "puppet")
        run("ctr", "image", "import", "/run/puppet.tar")
        api = self.ready("ctr", "run", "--rm", "localhost/puppet:latest", "api", "/app/puppet")
        self.check("api", api, ("ctr", "task", "exec", "--exec-id", "second", "api"))
        self.check_that_the_service_names_it("api", api)
        self.check_fast("api", api, "patch")

    def test_docker(self):
        os.makedirs("/etc/docker", exist_ok=True)
        with open("/etc/docker/daemon.json", "w") as config:
            config.write('{"iptables": false, "bridge": "none"}')
        run("systemctl", "start", "docker")
        run("docker", "import", IMAGE, "puppet")
        cache = self.ready("docker", "run", "-i", "--network=none", "--name", "cache", "puppet",
                           "/app/puppet")
        self.check("cache", cache, ("docker", "exec", "-i", "cache"))
        self.check_that_the_service_names_it("cache", cache)

    def test_a_member_traces_a_container_of_their_own_podman(self):
        run("useradd", "--create-home", "--uid", "1234", "--groups", "pmud", "member")
        run("systemctl", "start", "user@1234")
        eventually(lambda: os.path.exists("/run/user/1234/bus"))
        as_member = ("setpriv", "--reuid=1234", "--regid=1234", "--init-groups", "--reset-env",
                     "env", "XDG_RUNTIME_DIR=/run/user/1234")
        # Podman can move a process into a user's cgroup only from another of theirs.
        in_session = (*as_member, "systemd-run", "--user", "--pipe", "--quiet")
        run(*in_session, "podman", "import", IMAGE, "localhost/puppet", input="")
        own = self.ready(*in_session, *PODMAN_RUN, "own", "puppet", "/app/puppet")
        tracer = self.start(*as_member, CLIENT, "stat", "libc:random", "--container", "own",
                            "--by", "container", *JSON)
        tracer.says("attached")
        obey(own, "f 8")
        self.assertEqual(self.counts(tracer), {"own": 8})
