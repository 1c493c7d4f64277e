#!/usr/bin/env python3
"""Writes a C header of a processor's events, with codes that pmu_set_event takes as they are.

The events are perf's tables, from the kernel's source. Debian has that as linux-source-6.12 and the
like. Nothing is downloaded.
"""

import argparse
import csv
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator, Optional

TABLES = "tools/perf/pmu-events/arch"
ARCHITECTURES = ("x86", "arm64", "riscv")
USER_AND_ENABLE = 0x410000

Event = dict[str, str]


def unpacked(archive: Path) -> Path:
    """Going through a kernel's archive takes half a minute, so its tables are kept."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pmud"
    folder = cache / f"events-{archive.name}-{archive.stat().st_size}"
    if not folder.exists():
        print(f"Reading {archive}, once.", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            command = ["tar", "-xf", str(archive), "-C", work, "--strip-components=1"]
            if subprocess.run([*command, "--wildcards", f"*/{TABLES}"]).returncode != 0:
                sys.exit(f"{archive} is not an archive of the kernel's source.")
            Path(work, TABLES).rename(folder)
    return folder


def find_tables(source: Optional[Path]) -> Path:
    installed = list(Path("/usr/src").glob("linux-source-*.tar.*"))
    if source is None and not installed:
        sys.exit("There is no kernel source in /usr/src. Install linux-source, or give --source.")
    if source is None:
        source = max(installed, key=lambda path: list(map(int, re.findall(r"\d+", path.name))))
    if source.is_file():
        return unpacked(source)
    if not (source / TABLES).is_dir():
        sys.exit(f"{source} has no {TABLES}. Give --source a kernel's tree or archive.")
    return source / TABLES


def processors(tables: Path) -> Iterator[tuple[str, str, Path]]:
    """Each one's architecture, the pattern of its ids, and its folder."""
    for architecture in ARCHITECTURES:
        for index in (tables / architecture).glob("mapfile.csv"):
            for row in csv.reader(index.read_text().splitlines()):
                if len(row) == 4 and row[3] == "core" and not row[0].startswith("#"):
                    yield architecture, row[0], index.parent / row[2]


def own_ids() -> list[str]:
    """As the map files write them, the most exact first."""
    if platform.machine() == "aarch64":
        midr = Path("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1").read_text()
        return [f"{int(midr, 16) & ~0xF0000F:#018x}"]  # without its variant and revision
    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    facts = dict(re.findall(r"^(.*?)\s*: (.*)$", first, re.MULTILINE))
    if "mvendorid" in facts:
        return ["-".join(facts[key] for key in ("mvendorid", "marchid", "mimpid"))]
    model = f"{facts['vendor_id']}-{facts['cpu family']}-{int(facts['model']):X}"
    return [f"{model}-{int(facts['stepping']):X}", model]


def choose(tables: Path, name: Optional[str]) -> tuple[str, str, Path]:
    ids = [name] if name else own_ids()
    for architecture, pattern, folder in processors(tables):
        regex = pattern.replace("[:xdigit:]", "0-9a-fA-F")
        if name == folder.name or any(re.fullmatch(regex, one) for one in ids):
            return architecture, pattern, folder
    sys.exit(f"There is no table for {ids[0]}. See --list, or install a newer linux-source.")


def read_events(folder: Path) -> Iterator[Event]:
    for path in sorted(folder.glob("*.json")):
        content = json.loads(path.read_text())
        yield from content if isinstance(content, list) else []


def x86_code(event: Event) -> Optional[int]:
    """None for one that a general counter's selector cannot count by itself."""

    def number(key: str) -> int:
        return int(event.get(key, "0").split(",")[0], 0)

    code = number("EventCode")
    if not code or number("MSRIndex") or number("UMask") > 0xFF:
        return None
    fields = {"UMask": 8, "EdgeDetect": 18, "AnyThread": 21, "Invert": 23, "CounterMask": 24}
    rest = sum(number(key) << bit for key, bit in fields.items())
    return code & 0xFF | code >> 8 << 32 | rest | USER_AND_ENABLE


def codes_of(tables: Path, architecture: str, folder: Path, unit: str) -> dict[str, int]:
    shared = read_events(tables / architecture)
    standard = {event["EventName"].lower(): event for event in shared if "EventName" in event}
    codes = {}
    for own in read_events(folder):
        event = standard.get(own.get("ArchStdEvent", "").lower(), {}) | own
        if "EventName" in event and "EventCode" in event and event.get("Unit", unit) == unit:
            code = x86_code(event) if architecture == "x86" else int(event["EventCode"], 0)
            if code is not None:
                codes[event["EventName"].upper()] = code
    return codes


def header(name: str, prefix: str, codes: dict[str, int]) -> str:
    macros = {
        event: prefix + re.sub(r"\W", "_", event.replace(".", "__"), flags=re.ASCII)
        for event in sorted(codes)
    }
    lines = [
        f"/* The events of {name}, from the tables of Linux's perf. */",
        "#ifndef PMU_EVENTS_H\n#define PMU_EVENTS_H\n\n#include <stdint.h>\n",
        *(f"#define {macro} {codes[event]:#x}" for event, macro in macros.items()),
        "\nstatic const struct pmu_named_event {",
        "  const char* event_name;\n  uint64_t event_code;",
        "} pmu_events[] __attribute__((unused)) = {",
        *(f"    {{{json.dumps(event)}, {macro}}}," for event, macro in macros.items()),
        "};\n\n#endif",
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("processor", nargs="?", help="a name from --list. Default: this one")
    parser.add_argument("--list", action="store_true", help="print the processors' names")
    parser.add_argument("--source", type=Path, help="a kernel's tree or archive")
    parser.add_argument("--atom", action="store_true", help="the small cores of a hybrid Intel")
    arguments = parser.parse_args()
    tables = find_tables(arguments.source)
    if arguments.list:
        print("\n".join(sorted({folder.name for _, _, folder in processors(tables)})))
        return
    architecture, pattern, folder = choose(tables, arguments.processor)
    x86_prefix = "IA64_PME_" if pattern.startswith("GenuineIntel") else "AMD64_PME_"
    prefix = {"x86": x86_prefix, "arm64": "ARM_PME_", "riscv": "RISCV_PME_"}[architecture]
    codes = codes_of(tables, architecture, folder, "cpu_atom" if arguments.atom else "cpu_core")
    print(header(folder.name, prefix, codes))


if __name__ == "__main__":
    main()
