"""Many clients at once, most of them bad, and many deaths of the daemon."""

import json
import os
import random
import re
import shutil
import signal
import socket
import struct
import time
from pathlib import Path

from rig import BUILD, DAEMON, PATIENCE, Case, eventually, run

GROUP = 4200
HELLO = b"\x04\0\0\0\x0a\x02\x08\x01"
FAMILY_CALLS = 400
FLOOD_CALLS = 30_000
# A sanitizer keeps freed memory for itself.
IS_SANITIZED = bool(re.search("lib[at]san", run("ldd", DAEMON)))


def bpf_objects():
    return {(kind, each["id"]) for kind in ("prog", "map", "link")
            for each in json.loads(run("/usr/sbin/bpftool", "-j", kind))}


def resident_bytes(process):
    pages = Path(f"/proc/{process.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGESIZE")


class Stress(Case):
    def setUp(self):
        super().setUp()
        self.random = random.Random(1)
        shutil.copy(BUILD / "bin/pmuclient", self.folder)

    def client(self, command, *arguments, uid=0):
        user = ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={GROUP}"] if uid else []
        return self.start(*user, "./pmuclient", "--socket", "sock", command, "--format", "json",
                          *arguments)

    def summary(self, client):
        self.assertEqual(client.wait(PATIENCE), 0, client.err.read_text())
        *samples, summary = map(json.loads, client.out.read_text().splitlines())
        self.assertEqual(summary["samples"], len(samples))
        self.assertEqual(summary["hits"], len(samples) + summary["lost"] + summary["skipped"])
        return summary


class Crowd(Stress):
    def family(self, uid=0):
        return self.client("probe", "./family:f", "--follow", "--buffer", "4M", "--",
                           "sh", "-c", "read go; exec ./family 3", uid=uid)

    def flood(self):
        return self.client("probe", "./puppet:f", "--buffer", "64K", "--", "./puppet")

    def bad_bytes(self, kind):
        greeting = self.random.choice([b"", HELLO])
        if kind == "half":
            return greeting + struct.pack("<I", 100_000) + self.random.randbytes(50_000)
        if kind == "oversize":
            return greeting + struct.pack("<I", self.random.randrange(5 << 20, 1 << 32))
        size = self.random.randrange(1, 300)
        return greeting + struct.pack("<I", size) + self.random.randbytes(size)

    def round(self, share):
        """With a share of 10, there are 200 clients."""
        healthy = [self.family() for _ in range(5 * share)]
        members = [self.family(uid=4201 + i) for i in range(share)]
        stalled = [self.flood() for _ in range(3 * share)]
        killed = [self.flood() for _ in range(3 * share)]
        for client in healthy + members + stalled + killed:
            client.says("attached")
        kinds = (["garbage"] * 4 + ["half", "oversize"] * 2) * share
        rogues = [self.enterContext(socket.socket(socket.AF_UNIX)) for _ in kinds]
        for rogue in rogues:
            rogue.connect(str(self.folder / "sock"))
        eventually(lambda: Path("/proc/net/unix").read_text().count(f"{self.folder}/sock\n")
                   == 20 * share + 1)

        for client in stalled:
            client.send_signal(signal.SIGSTOP)
        for client in stalled + killed:
            client.stdin.write(b"f %d\n" % FLOOD_CALLS)
        for client in healthy + members:
            client.stdin.write(b"\n")
        for rogue, kind in zip(rogues, kinds):
            rogue.sendall(self.bad_bytes(kind))
        for client in killed:
            time.sleep(self.random.random() / 50)
            client.kill()

        for client in healthy:
            summary = self.summary(client)
            self.assertEqual((summary["samples"], summary["lost"]), (FAMILY_CALLS, 0))
        for client in members:
            summary = self.summary(client)
            self.assertEqual(summary["lost"], 0)
            self.assertTrue(summary["hits"] == FAMILY_CALLS or summary["late_processes"] > 0)
        # No target waits for its tracer.
        for client in stalled + killed:
            client.says("done")
            client.stdin.close()
        for client in stalled:
            client.send_signal(signal.SIGCONT)
            self.assertEqual(self.summary(client)["hits"], FLOOD_CALLS)
        for rogue in rogues:
            rogue.close()

    def test_healthy_clients_lose_nothing_and_all_is_given_back(self):
        self.copy("family")
        self.copy("puppet")
        objects = bpf_objects()
        daemon = self.daemon("sock", "--allow-group", str(GROUP))

        def own_descriptors():
            """Each user's symbolizer stays for a while, and its link takes five. Once there has
            been one, the daemon also keeps the kernel's types."""
            helpers = Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text().split()
            kept = 5 * len(helpers) + (1 if helpers else 0)
            return len(os.listdir(f"/proc/{daemon.pid}/fd")) - kept

        before = own_descriptors()
        memory = []
        for share in (1, 10):
            self.round(share)
            eventually(lambda: bpf_objects() <= objects, lambda: bpf_objects() - objects)
            eventually(lambda: own_descriptors() == before,
                       lambda: run("ls", "-l", f"/proc/{daemon.pid}/fd"))
            memory.append(resident_bytes(daemon))
        # The first round brought in the code and the threads.
        eventually(lambda: IS_SANITIZED or resident_bytes(daemon) < memory[0] + (8 << 20),
                   lambda: (memory, resident_bytes(daemon)))
        print(f"resident bytes: {memory[0]:,}, and then {resident_bytes(daemon):,}")
        self.stop(daemon)


class Kills(Stress):
    def state_of(self, target):
        answers = len(target.out.read_text().split())
        target.stdin.write(b"\n")
        return eventually(lambda: target.out.read_text().split()[answers:])[0]

    def test_targets_are_unharmed_and_no_probe_is_left(self):
        target = self.start(self.copy("churn"))
        eventually(target.out.read_text)
        objects = bpf_objects()
        ways = [("probe", "./churn:sum_to", "-r", "-p", target.pid),
                ("probe", "./churn:sum_to", "--uretprobe", "-f", "-p", target.pid),
                ("probe", "./churn:usdt:churn:round", "--detach"),
                ("stat", "./churn:*", "--by", "stack", "-p", target.pid)]
        times_probed = 0
        for _ in range(100):
            daemon = self.daemon("sock", *self.random.choice([[], [], ["--no-uprobe-multi"]]))
            clients = [self.client(*way) for way in self.random.sample(ways, 2)]
            # Half die while they attach, and half while they trace.
            if self.random.random() < 0.5:
                clients[0].says("attached")
                times_probed += self.state_of(target) == "probed"
            time.sleep(self.random.random() / 5)
            daemon.close()
            for client in clients:
                self.assertIn(client.wait(PATIENCE), (0, 1))
                client.close()
            eventually(lambda: self.state_of(target) == "clean")
        self.assertGreater(times_probed, 30)
        eventually(lambda: bpf_objects() <= objects, lambda: bpf_objects() - objects)
        target.stdin.close()
        self.assertEqual(target.wait(PATIENCE), 0)
