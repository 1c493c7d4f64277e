"""Usage: seeds.py FOLDER RECORDING...  Writes first inputs for recording_fuzzer."""

import struct
import sys
from pathlib import Path

import zstandard


def batches_of(recording: bytes) -> bytes:
    batches, at = b"", 12
    while at < len(recording):
        end = at + 20 + struct.unpack_from("<I", recording, at + 12)[0]
        content = zstandard.decompress(recording[at + 20:end])
        batches += struct.pack("<H", len(content)) + content
        at = end
    return batches


for path in map(Path, sys.argv[2:]):
    Path(sys.argv[1], path.name).write_bytes(path.read_bytes() + b"\0")
    # The last byte chooses the view.
    for choice in (*range(8), 9, 17, 21, 33, 64, 128, 136, 137, 141):
        seed = batches_of(path.read_bytes()) + bytes([choice])
        Path(sys.argv[1], f"{path.stem}-{choice}").write_bytes(seed)
