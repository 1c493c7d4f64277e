"""Writes the portable archive, or an OCI image of it, into the build folder, and prints its path.

Usage: pack.py archive|image BUILD_FOLDER ROOT_OF_LIBRARIES x86_64|aarch64

The same files always give the same bytes.
"""

import gzip
import hashlib
import io
import json
import re
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from contents import Contents, File, Link, Missing, gather

# Every file has this time. It is the start of 2000, since tar warns of a time of 0.
FIXED_TIME = 946_684_800
OCI_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
OCI_TYPE = "application/vnd.oci.image"


@dataclass(frozen=True)
class Folder:
    mode: int = 0o755


def tar_of(entries: Contents | dict[str, File | Link | Folder]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path, entry in sorted(entries.items()):
            header = tarfile.TarInfo(path)
            header.mtime = FIXED_TIME
            data = b""
            if isinstance(entry, Folder):
                header.type, header.mode = tarfile.DIRTYPE, entry.mode
            elif isinstance(entry, Link):
                header.type, header.mode, header.linkname = tarfile.SYMTYPE, 0o777, entry.target
            else:
                data = entry.data
                header.size, header.mode = len(data), 0o755 if entry.is_executable else 0o644
            archive.addfile(header, io.BytesIO(data))
    return packed.getvalue()


def compressed(data: bytes) -> bytes:
    return gzip.compress(data, compresslevel=6, mtime=0)


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def json_of(value: object) -> bytes:
    return json.dumps(value).encode()


def root_of_image(contents: Contents) -> bytes:
    entries: dict[str, File | Link | Folder] = {
        "etc/group": File(b"root:x:0:\nnogroup:x:65534:\n"),
        "etc/passwd": File(b"root:x:0:0::/:\nnobody:x:65534:65534::/:\n"),
        "run": Folder(),
        "tmp": Folder(0o1777),
        "var/tmp": Folder(0o1777),
    }
    entries |= {f"usr/{path}": entry for path, entry in contents.items()}
    for path in list(entries):
        for folder in PurePosixPath(path).parents[:-1]:
            entries.setdefault(str(folder), Folder())
    return tar_of(entries)


def image_of(contents: Contents, name: str, architecture: str) -> bytes:
    layout: Contents = {"oci-layout": File(json_of({"imageLayoutVersion": "1.0.0"}))}

    def add_blob(kind: str, data: bytes) -> dict[str, object]:
        digest = digest_of(data)
        layout[f"blobs/{digest.replace(':', '/')}"] = File(data)
        return {"mediaType": f"{OCI_TYPE}.{kind}", "digest": digest, "size": len(data)}

    root = root_of_image(contents)
    platform = {"architecture": architecture, "os": "linux"}
    config = {
        **platform,
        "config": {"Entrypoint": ["/usr/bin/pmud"], "Env": ["PATH=/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [digest_of(root)]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI_TYPE}.manifest.v1+json",
        "config": add_blob("config.v1+json", json_of(config)),
        "layers": [add_blob("layer.v1.tar+gzip", compressed(root))],
    }
    listed = add_blob("manifest.v1+json", json_of(manifest))
    listed["platform"] = platform
    # containerd names an image by the first of these, and Podman by the second.
    listed["annotations"] = {"io.containerd.image.name": name,
                             "org.opencontainers.image.ref.name": name}
    layout["index.json"] = File(json_of({"schemaVersion": 2, "manifests": [listed]}))
    return tar_of(layout)


def main(kind: str, build_folder: str, root: str, machine: str) -> None:
    build = Path(build_folder)
    settings = (build / "CMakeCache.txt").read_text()
    version = re.findall("^CMAKE_PROJECT_VERSION:STATIC=(.*)", settings, re.M)[0]
    try:
        contents = gather(build, Path(root).resolve(), machine)
    except Missing as missing:
        sys.exit(f"pack.py: {missing}")
    if kind == "image":
        path = build / f"pmud-{version}-{machine}.oci.tar"
        name = f"localhost/pmud:{version}"
        path.write_bytes(image_of(contents, name, OCI_ARCHITECTURES[machine]))
    else:
        # It lists no folders, so unpacking it changes none that exists, such as /usr/local/bin.
        path = build / f"pmud-{version}-{machine}.tar.gz"
        path.write_bytes(compressed(tar_of(contents)))
    print(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
