"""Usage: seeds.py FOLDER RECORDING...  Writes first inputs for recording_fuzzer."""

import struct
import sys
from pathlib import Path

import zstandard

PREAMBLE_BYTES = 12
PACKET_HEADER_BYTES = 20


def batches_of(recording: bytes) -> bytes:
    batches, at = b"", PREAMBLE_BYTES
    while at < len(recording):
        stored_bytes = struct.unpack_from("<5I", recording, at)[3]
        start = at + PACKET_HEADER_BYTES
        end = start + stored_bytes
        content = zstandard.decompress(recording[start:end])
        batches += struct.pack("<H", len(content)) + content
        at = end
    return batches


for path in map(Path, sys.argv[2:]):
    Path(sys.argv[1], path.name).write_bytes(path.read_bytes() + b"\0")
    # The last byte chooses the view.
    for choice in (*range(8), 9, 17, 21, 33, 64, 128, 136, 137, 141):
        seed = batches_of(path.read_bytes()) + bytes([choice])
        Path(sys.argv[1], f"{path.stem}-{choice}").write_bytes(seed)
