"""Prints the callers of a function in a running process. It needs only the schemas in proto/.

    protoc -I proto --python_out=/tmp control.proto trace.proto
    sudo PYTHONPATH=/tmp python3 examples/backtraces.py /run/pmud/pmud.sock FILE FUNCTION PID COUNT

Debian has its libraries as python3-protobuf and python3-zstandard.
"""

import os
import socket
import struct
import sys
from typing import Any, Iterator, Sequence

import zstandard
from control_pb2 import Reply, Request
from trace_pb2 import Batch

PACKET_HEADER_BYTES = 20


def send(daemon: socket.socket, request: Any, descriptors: Sequence[int] = ()) -> None:
    body = request.SerializeToString()
    socket.send_fds(daemon, [struct.pack("<I", len(body))], descriptors)
    daemon.sendall(body)


def replies(daemon: socket.socket) -> Iterator[Any]:
    stream = daemon.makefile("rb")
    while length := stream.read(4):
        reply = Reply.FromString(stream.read(struct.unpack("<I", length)[0]))
        if reply.HasField("error"):
            sys.exit(printable(reply.error))
        yield reply
    sys.exit("the daemon has gone")


def printable(text: bytes) -> str:
    """Names come from the target, and may hold anything."""
    return repr(text)[2:-1]


def main(path: str, file: str, function: str, pid: str, count: str) -> None:
    daemon = socket.socket(socket.AF_UNIX)
    daemon.connect(path)
    answers = replies(daemon)
    send(daemon, Request(hello={"protocol_version": 1}))
    next(answers)

    name = os.fsencode(file)
    spec = {"label": name, "files": [{"descriptor": 0, "path": name}], "where": function.encode()}
    trace = {"specs": [spec], "targets": [{"descriptor": 1}], "max_stack": 127}
    request = Request(trace=trace | {"max_samples": int(count)})
    send(daemon, request, [os.open(file, os.O_RDONLY), os.pidfd_open(int(pid))])

    for reply in answers:
        if reply.HasField("summary"):
            print(f"{reply.summary.samples} samples, {reply.summary.lost} lost")
            return
        batch = Batch.FromString(zstandard.decompress(reply.frame[PACKET_HEADER_BYTES:]))
        if batch.HasField("header"):
            print("attached", file=sys.stderr, flush=True)
        if batch.HasField("header") or batch.reset:
            # Ids count from 1, and 0 is unknown.
            strings, frames, stacks = ["?"], [["?"]], ["?"]
        strings += map(printable, batch.definitions.strings)
        for frame in batch.definitions.frames:
            frames.append([strings[place.function] for place in frame.locations] or ["?"])
        for stack in batch.definitions.stacks:
            stacks.append(" < ".join(name for id in stack.frames for name in frames[id]))
        for id in batch.samples.stack:
            print(stacks[id], flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 6:
        sys.exit(__doc__)
    main(*sys.argv[1:])
