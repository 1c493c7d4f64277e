"""Chooses the files of the portable archive: the programs, all that they load, and the licences."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

# These packages of the build machine leave code in the programs, without a shared library.
COMPILED_IN = ["usr/include/boost/version.hpp", "usr/include/CLI/CLI.hpp", "usr/include/CL/cl.h",
               "usr/include/libiberty/demangle.h", "usr/include/rapidjson/rapidjson.h"]
# The config may be in one of these encodings. Each has its name for iconv, and glibc's module.
ENCODINGS = {"UTF-16LE": "UTF-16", "UTF-16BE": "UTF-16", "WINDOWS-1252": "CP1252"}
NOTICE = """\
The programs in this archive load these libraries and data, or have their code compiled in. All are
unchanged from Debian's packages. Each package's terms are in the file of its name here, and the
licences that those cite are in the folder common-licenses. To get a package's source on Debian, run
apt-get source SOURCE=VERSION.

"""


class Missing(Exception):
    pass


@dataclass(frozen=True)
class File:
    data: bytes
    is_executable: bool = False


@dataclass(frozen=True)
class Link:
    target: str


Contents = dict[str, File | Link]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class System:
    """A tree of Debian's packages. It remembers the packages whose files have been taken."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.used: set[str] = set()
        self.owners: dict[str, str] = {}
        for listing in (root / "var/lib/dpkg/info").glob("*.list"):
            for path in listing.read_text().splitlines():
                # A package may list /lib/x for what is in /usr/lib/x.
                self.owners[path.removeprefix("/usr")] = listing.stem

    def take(self, path: str) -> bytes:
        file = (self.root / path).resolve()
        owner = self.owners.get(f"/{file.relative_to(self.root)}".removeprefix("/usr"))
        if owner is None:
            raise Missing(f"no Debian package has {self.root / path}, so its licence is unknown")
        self.used.add(owner)
        return file.read_bytes()

    def terminals(self) -> list[str]:
        """Returns the descriptions of the common terminals, which are in a package of their own."""
        paths = (self.root / "var/lib/dpkg/info/ncurses-base.list").read_text().splitlines()
        return [path[1:] for path in paths if re.search("/terminfo/./.", path)]

    def source_of(self, package: str) -> str:
        return output_of("dpkg-query", f"--admindir={self.root}/var/lib/dpkg", "--show",
                         "--showformat=${source:Package}=${source:Version}", package)


def needed_by(file: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", file))


def libraries_of(programs: list[Path], system: System, folder: str) -> Contents:
    contents: Contents = {}
    waiting = [name for program in programs for name in needed_by(program)]
    while waiting:
        name = waiting.pop()
        if f"lib/pmud/{name}" not in contents:
            data = system.take(f"{folder}/{name}")
            contents[f"lib/pmud/{name}"] = File(data, is_executable=name.startswith("ld-"))
            waiting += needed_by(system.root / folder / name)
    return contents


def library_data(system: System, folder: str) -> Contents:
    """Returns what libc and ncurses would otherwise read from the host."""
    data = {"locale/C.utf8/LC_CTYPE": system.take("usr/lib/locale/C.utf8/LC_CTYPE")}
    for path in system.terminals():
        data[path[path.index("terminfo/"):]] = system.take(path)
    modules = ""
    for encoding, module in ENCODINGS.items():
        data[f"gconv/{module}.so"] = system.take(f"{folder}/gconv/{module}.so")
        own_name = encoding if encoding.startswith(module) else module
        if own_name != encoding:
            modules += f"alias {encoding}// {own_name}//\n"
        modules += f"module {own_name}// INTERNAL {module} 1\n"
    data["gconv/gconv-modules"] = modules.encode()
    return {f"lib/pmud/{path}": File(content) for path, content in data.items()}


def licences_of(systems: set[System]) -> Contents:
    texts: dict[str, bytes] = {}
    rows = []
    for system in systems:
        for package in system.used:
            name = package.partition(":")[0]
            texts[name] = (system.root / "usr/share/doc" / name / "copyright").read_bytes()
            rows.append(f"{name:<24} {system.source_of(package)}\n")
    cited = b"".join(texts.values())
    for licence in Path("/usr/share/common-licenses").iterdir():
        if f"common-licenses/{licence.name}".encode() in cited:
            texts[f"common-licenses/{licence.name}"] = licence.read_bytes()
    heading = f"{'package':<24} SOURCE=VERSION\n"
    texts["README"] = (NOTICE + heading + "".join(sorted(rows))).encode()
    return {f"share/doc/pmud/third-party/{name}": File(text) for name, text in texts.items()}


def gather(build: Path, root: Path, machine: str) -> Contents:
    """`root` has the libraries for `machine`, which is as uname -m names it."""
    builder = System(Path("/"))
    system = builder if root == builder.root else System(root)
    folder = f"usr/lib/{machine}-linux-gnu"
    programs = [build / "portable/pmuclient", build / "portable/pmud"]

    contents: Contents = {"bin/kubectl-pmud": Link("pmuclient")}
    for program in programs:
        contents[f"bin/{program.name}"] = File(program.read_bytes(), is_executable=True)
    # It runs inside the traced program, on that program's libc.
    layer = "lib/libpmud_opencl_layer.so"
    contents[layer] = File((build / layer).read_bytes())
    contents |= libraries_of(programs, system, folder)
    contents |= library_data(system, folder)
    for header in COMPILED_IN:
        builder.take(header)
    return contents | licences_of({builder, system})
