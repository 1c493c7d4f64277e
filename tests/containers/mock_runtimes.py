"""Containers that are real to the kernel, with cgroups, roots and an overlay of one image.

Only the runtimes that name them are mocks. real_runtimes_test.py has the real ones, in a guest.
"""

import concurrent.futures
import contextlib
import http.server
import json
import os
import re
import secrets
import shutil
import socketserver
import threading
from pathlib import Path
from unittest import mock

import grpc
from rig import BUILD, eventually, run
from traced import TracingCase

CGROUPS = Path("/sys/fs/cgroup")
CRI_SOCKET = "/run/containerd/containerd.sock"
ENTER = """
echo $$ >"$0/cgroup.procs"
mount -t overlay -o "lowerdir=$1:$1-empty" layers "$1-root"
cd "$1-root"
mount -t proc proc proc
pivot_root . old
LD_PRELOAD=$2 PATH=/usr/local/bin exec /app/puppet
"""


def field(number, content):
    """Encodes a field of protobuf by hand, so that the test does not share pmud's schema."""
    content = content.encode() if isinstance(content, str) else content
    length, prefix = len(content), bytes([number << 3 | 2])
    while length >= 128:
        prefix += bytes([length % 128 + 128])
        length //= 128
    return prefix + bytes([length]) + content


class DockerHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path.startswith("/containers/json") else 404)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.containers).encode())

    def log_message(self, *_):
        pass


class MockedCase(TracingCase):
    def setUp(self):
        super().setUp()
        # The mount shows only the test's own cgroup, and what is below it.
        run("unshare", "--cgroup", "mount", "-t", "cgroup2", "none", CGROUPS)
        self.addCleanup(run, "umount", "--lazy", CGROUPS)
        self.top = self.cgroup(CGROUPS / f"pmud-test-{secrets.token_hex(4)}")
        storage = self.folder / "storage.conf"
        self.enterContext(mock.patch.dict(os.environ, CONTAINERS_STORAGE_CONF=str(storage)))
        storage.write_text(f'[storage]\ngraphroot = "{self.folder}"\n')
        self.podman_list, self.sandboxes, self.cri_containers = [], b"", b""
        self.image = self.make_image("image")

    def cgroup(self, path):
        path.mkdir()
        self.addCleanup(self.remove, path)
        return path

    def remove(self, cgroup):
        def is_gone():
            with contextlib.suppress(OSError):
                cgroup.rmdir()
            return not cgroup.exists()
        eventually(is_gone)

    def make_image(self, name):
        image = self.folder / name
        for folder in (image / "app", image / "old", image / "proc", image / "usr/local/bin",
                       self.folder / f"{name}-empty", self.folder / f"{name}-root"):
            folder.mkdir(parents=True)
        puppet = BUILD / "tests/targets/puppet"
        shutil.copy(puppet, image / "app")
        shutil.copy(puppet, image / "usr/local/bin/later")
        for library in re.findall(r"/\S+", run("ldd", puppet)):
            copy = image / library[1:]
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
        return image

    def enter(self, cgroup, image=None, preload=""):
        puppet = self.ready("unshare", "--mount", "sh", "-ec", ENTER, cgroup, image or self.image,
                            preload)
        puppet.cgroup = cgroup
        return puppet

    def podman(self, name, list_name="containers.json"):
        container = secrets.token_hex(32)
        self.podman_list.append((list_name, {"id": container, "names": [name]}))
        path = self.folder / "overlay-containers" / list_name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps([entry for at, entry in self.podman_list if at == list_name]))
        self.cgroup(self.top / f"libpod-conmon-{container}.scope")
        scope = self.cgroup(self.top / f"libpod-{container}.scope")
        puppet = self.enter(self.cgroup(scope / "container"))
        puppet.id = container
        return puppet

    def docker(self, name):
        container = secrets.token_hex(32)
        server = socketserver.UnixStreamServer("/run/docker.sock", DockerHandler)
        server.containers = [{"Id": container, "Names": ["/other/alias", "/" + name]}]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(os.unlink, "/run/docker.sock")
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return self.enter(self.cgroup(self.top / f"docker-{container}.scope"))

    def serve_cri(self):
        Path(CRI_SOCKET).parent.mkdir(exist_ok=True)
        answers = {"ListPodSandbox": lambda *_: self.sandboxes,
                   "ListContainers": lambda *_: self.cri_containers}
        handlers = {name: grpc.unary_unary_rpc_method_handler(answer)
                    for name, answer in answers.items()}
        server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("runtime.v1.RuntimeService", handlers)])
        server.add_insecure_port("unix:" + CRI_SOCKET)
        server.start()
        self.addCleanup(lambda: server.stop(None).wait())

    def pod(self, namespace, name, **labels):
        """Returns the pod's cgroup, and the id of its sandbox."""
        uid = f"{secrets.token_hex(4)}-{secrets.token_hex(4)}"
        sandbox = secrets.token_hex(32)
        metadata = field(1, name) + field(2, uid) + field(3, namespace)
        self.sandboxes += field(1, field(1, sandbox) + field(2, metadata) + b"".join(
            field(5, field(1, key) + field(2, value)) for key, value in labels.items()))
        cgroup = self.cgroup(self.top / f"kubepods-pod{uid.replace('-', '_')}.slice")
        self.cgroup(cgroup / f"cri-containerd-{sandbox}.scope")
        return cgroup, sandbox

    def container(self, pod, name, image=None):
        cgroup, sandbox = pod
        container = secrets.token_hex(32)
        created = field(1, container) + field(2, sandbox) + field(3, field(1, name))
        self.cri_containers += field(1, created)
        puppet = self.enter(self.cgroup(cgroup / f"cri-containerd-{container}.scope"), image)
        running = created + bytes([6 << 3, 1])
        self.cri_containers = self.cri_containers.replace(field(1, created), field(1, running))
        return puppet
