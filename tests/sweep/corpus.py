"""The programs that the sweep builds: each compiler with the options that change its code most."""

import os
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent

# A stripped program keeps its functions' names only if it exports them.
STRIPPED = "-s -rdynamic"
FOLDING = "-ffunction-sections -Wl,--icf=all -fuse-ld="

FOR_BOTH = {
    "O0": "-O0 -g",
    "O2": "-O2 -g",
    "Os_no_pie": "-Os -fno-pie -no-pie",
    "O3_cet": "-O3 -g -fcf-protection=full",
    "stripped": f"-O2 {STRIPPED}",
    "static": "-O2 -static",
    "static_pie": "-O2 -static-pie",
    "gold_icf": f"-O2 -g {FOLDING}gold",
    "lld_icf": f"-O2 -g {FOLDING}lld",
    "no_unwind_tables": "-O2 -fno-asynchronous-unwind-tables",
    "padded": "-O2 -fpatchable-function-entry=7,2",
}
FOR_GCC = {
    "lto": "-O2 -g -flto",
    "retpolines": "-O2 -mindirect-branch=thunk -mfunction-return=thunk",
    "inline_retpolines": "-Os -mindirect-branch=thunk-inline -mfunction-return=thunk-inline",
}
FOR_CLANG = {
    "lto": "-O2 -g -flto=thin -fuse-ld=lld",
    "retpolines": "-O2 -mretpoline -fuse-ld=lld -Wl,-z,retpolineplt",
    "lvi": "-O2 -mlvi-cfi",
    "blocks": "-O2 -g -fbasic-block-sections=all",
    "blocks_stripped": f"-O2 -fbasic-block-sections=all {STRIPPED}",
}
FOR_RUST = {
    "debug": "-g",
    "O": "-O -g",
    "lto_static": "-O -C lto -C target-feature=+crt-static -C relocation-model=static",
    "lld_icf": "-O -C link-arg=-fuse-ld=lld -C link-arg=-Wl,--icf=all",
}
FOR_GO = {
    "plain": "",
    "stripped": "-ldflags='-s -w'",
    "pie": "-buildmode=pie",
    "pie_stripped": "-buildmode=pie -ldflags='-s -w'",
}
FOR_CGO = {
    "static": "-ldflags='-extldflags=-static'",
    "gold": "-ldflags='-extldflags=-fuse-ld=gold'",
    "lld_pie_stripped": "-buildmode=pie -ldflags='-s -w -extldflags=-fuse-ld=lld'",
}


@dataclass
class Build:
    name: str
    language: str
    # Writes the program to the path that follows "-o".
    command: list[str]
    sources: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)


def builds_of(
    name: str, language: str, compiler: str, options: dict[str, str], *sources: str
) -> list[Build]:
    paths = [str(HERE / source) for source in sources]
    return [
        Build(f"{name}_{variant}", language, shlex.split(f"{compiler} {flags}"), paths)
        for variant, flags in options.items()
    ]


def go_builds(name: str, go: str) -> list[Build]:
    pure = builds_of(name, "go", f"{go} build", FOR_GO, "corpus.go")
    options = FOR_GO | FOR_CGO
    mixed = builds_of(f"{name}_cgo", "go", f"{go} build", options, "corpus.go", "with_c.go")
    # A real program. The system's linker puts the C of Go's runtime before the Go code.
    external = [go, "build", "-ldflags=-linkmode=external"]
    mixed.append(
        Build(f"{name}_cgo_gofmt", "go", external, ["cmd/gofmt"], {}, [str(HERE / "corpus.go")])
    )
    for build in pure:
        build.environment = {"CGO_ENABLED": "0"}
    for build in mixed:
        build.environment = {"CGO_ENABLED": "1", "CC": "gcc"}
    return pure + mixed


def all_builds() -> list[Build]:
    builds = builds_of("gcc", "c", "gcc", FOR_BOTH | FOR_GCC, "corpus.c")
    builds += builds_of("clang", "c", "clang", FOR_BOTH | FOR_CLANG, "corpus.c")
    builds += builds_of("musl", "c", "musl-gcc", {"static": "-O2 -static"}, "corpus.c")
    builds += builds_of("gxx", "c++", "g++ -std=c++20", FOR_BOTH | FOR_GCC, "corpus.cc")
    builds += builds_of("clangxx", "c++", "clang++ -std=c++20", FOR_BOTH | FOR_CLANG, "corpus.cc")

    # Debian's, and the user's own if there is another.
    rust = {"rust_debian": "/usr/bin/rustc", "rust_own": shutil.which("rustc")}
    for name, rustc in rust.items():
        if name == "rust_debian" or rustc != rust["rust_debian"]:
            builds += builds_of(name, "rust", f"{rustc} --edition 2021", FOR_RUST, "corpus.rs")

    builds += go_builds("go_debian", "/usr/bin/go")
    return builds + go_builds("go_conda", os.environ["PMUD_NEWEST_GO"])
