#!/usr/bin/python3 -S
"""Stands in for kubectl where there is no cluster. It knows only what kubectl pmud asks of it.

$STAND_IN_CLUSTER names a JSON file with the keys "client", "pods" and "nodes". A pod is a process
of this machine. A node is one of these:

    {"socket": PATH}    a real daemon
    {"recording": PATH} it plays a recording as fast as it is read
    {"error": TEXT}     exec fails with this message
    {"hangs": true}     exec never answers

Each run appends its arguments to the file of that name with ".log" added.
"""

import json
import os
import signal
import struct
import sys
import time
from typing import Any

Pod = dict[str, Any]
PREAMBLE_BYTES = 12
PACKET_HEADER_BYTES = 20


def flag(name: str, default: str = "") -> str:
    values = [word.partition("=")[2] for word in sys.argv if word.startswith(f"--{name}=")]
    return values[0] if values else default


def get_pods(pods: list[Pod]) -> None:
    for pod in pods:
        in_namespace = pod["namespace"] == flag("namespace", "default")
        if not in_namespace and "--all-namespaces" not in sys.argv:
            continue
        if flag("selector") not in ("", pod["label"]):
            continue
        if flag("field-selector") not in ("", f"metadata.name={pod['name']}"):
            continue
        print(f"namespace={pod['namespace']},name={pod['name']},node={pod['node']},"
              f"phase={pod.get('phase', 'Running')},deleted=,containers=app ")


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def send(field: int, content: bytes) -> None:
    """Writes a Reply of proto/control.proto that has this one field."""
    reply = varint(field << 3 | 2) + varint(len(content)) + content
    sys.stdout.buffer.write(struct.pack("<I", len(reply)) + reply)
    sys.stdout.buffer.flush()


def play(path: str) -> None:
    hello, packet, tick = 1, 3, 8
    send(hello, b"\x08\x01")
    while os.read(0, 1) == b"c":
        send(tick, b"\x08" + varint(time.time_ns()))
    with open(path, "rb") as recording:
        recording.seek(PREAMBLE_BYTES)
        while header := recording.read(PACKET_HEADER_BYTES):
            stored_bytes = struct.unpack("<5I", header)[3]
            send(packet, header + recording.read(stored_bytes))


def exec_in(cluster: dict[str, Any]) -> None:
    dashes = sys.argv.index("--")
    daemon = next(pod for pod in cluster["pods"] if pod["name"] == sys.argv[dashes - 1])
    node = cluster["nodes"][daemon["node"]]
    if "error" in node:
        sys.exit(node["error"])
    if "hangs" in node:
        signal.pause()
    if "recording" in node:
        return play(node["recording"])
    pids = {}
    for pod in cluster["pods"]:
        name = f"{pod['namespace']}/{pod['name']}"
        if pod["node"] == daemon["node"] and "pid" in pod:
            pids[f"--pod={name}"] = pids[f"--container={name}/app"] = f"--pid={pod['pid']}"
    words = [pids.get(word, word) for word in sys.argv[dashes + 1:]]
    os.execve(cluster["client"], words, os.environ | {"PMUD_SOCKET": node["socket"]})


def main() -> None:
    path = os.environ["STAND_IN_CLUSTER"]
    with open(path) as description, open(path + ".log", "a") as log:
        cluster = json.load(description)
        print(json.dumps({"pid": os.getpid(), "words": sys.argv[1:]}), file=log)
    if "exec" in sys.argv:
        exec_in(cluster)
    else:
        get_pods(cluster["pods"])


if __name__ == "__main__":
    main()
