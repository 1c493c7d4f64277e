"""Writes man pages, and completions for bash and zsh, from the programs' own --help.

Usage: from_help.py FOLDER_OF_PROGRAMS OUTPUT_FOLDER
"""

import gzip
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PATH_KINDS = ("FILE", "[FILE]", "PATH", "DIR")


@dataclass
class Option:
    names: list[str]
    value: str
    text: str

    def choices(self) -> list[str]:
        if "--format" not in self.names:
            return []
        return [word for word in re.findall(r"\w+", self.text) if word not in ("default", "or")]


@dataclass
class Page:
    words: list[str]
    summary: str
    positionals: list[Option]
    options: list[Option]
    footer: list[str]
    commands: list["Page"]

    def takes_spec(self) -> bool:
        return any(positional.names == ["SPEC"] for positional in self.positionals)


def entries(text: str, heading: str) -> list[Option]:
    """An entry's text begins at column 30, on its own line if the names are long.

    From CLI11 2.5 on, headings are in capitals, and long names have a column of their own.
    """
    section = re.search(rf"^{heading}:\n((?: .*\n)+)", text, re.M | re.I)
    lines = section[1] if section else ""
    first_names = r"(?m)^ {2,10}(-[-\w]+, +)+"
    lines = re.sub(first_names, lambda names: "  " + names[0].replace(" ", ""), lines)
    found = []
    for entry in re.split(r"\n(?= {2,10}\S)", lines) if lines else []:
        head, about = re.split(r"\s{2,}", entry.strip(), maxsplit=1)
        names, *rest = head.split()
        value = rest[0] if rest and rest[0] not in ("...", "REQUIRED") else ""
        found.append(Option(names.split(","), value, " ".join(about.split())))
    return found


def read_page(folder: Path, words: list[str]) -> Page:
    text = subprocess.check_output([folder / words[0], *words[1:], "--help"], text=True)
    commands = [read_page(folder, words + entry.names) for entry in entries(text, "Subcommands")]
    text = re.sub(r"(?m) +$", "", text)
    options = entries(text, "Options")
    if not options:
        raise ValueError(f"no options were found in the help of {words}. Has its layout changed?")
    return Page(words, text.splitlines()[0], entries(text, "Positionals"), options,
                text.partition("Examples:\n")[2].splitlines(), commands)


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def man_page(page: Page, section: int, version: str) -> str:
    name = "-".join(page.words)
    operands = ["COMMAND"] if page.commands else [entry.names[0] for entry in page.positionals]
    lines = [f'.TH {name.upper()} {section} "" "{version}"', ".SH NAME",
             f"{name} \\- {page.summary}", ".SH SYNOPSIS", ".B " + " ".join(page.words),
             " ".join([*operands, "[OPTIONS]"])]
    commands = [Option(command.words[1:], "", command.summary) for command in page.commands]
    for heading, listed in (("COMMANDS", commands), ("OPTIONS", page.positionals + page.options)):
        lines += [f".SH {heading}"] if listed else []
        for entry in listed:
            lines += [".TP", f"\\fB{roff(', '.join(entry.names))}\\fR {entry.value}",
                      roff(entry.text)]
    lines.append(".SH EXAMPLES")
    for line in filter(None, page.footer):
        is_example = line.startswith(" ")
        lines += [".EX", roff(line.strip()), ".EE"] if is_example else [".PP", roff(line)]
    others = [f"{'-'.join(command.words)}(1)" for command in page.commands]
    others += [other for other in ("pmuclient(1)", "pmud(8)") if other != f"{name}({section})"]
    lines += [".SH SEE ALSO", ", ".join(others), ".PP", "The manual is in share/doc/pmud/docs."]
    return "\n".join(lines) + "\n"


def bash_case(page: Page) -> str:
    """Sets the words to offer. With none, bash offers file names."""
    flags = " ".join(name for option in page.options for name in option.names)
    lines = ["case $previous in"]
    for option in page.options:
        if option.value:
            choices = " ".join(option.choices())
            offer = "$(command ps -e -o pid=)" if option.value == "PID" else choices
            lines.append(f'  {"|".join(option.names)}) offer="{offer}" ;;')
    rest = f'offer="{" ".join(command.words[1] for command in page.commands)}"'
    if page.takes_spec():
        rest = '[[ $word != ?*:* ]] || offer=$("$1" list "$word*" 2>/dev/null)'
    lines += [f'  *) if [[ $word == -* ]]; then offer="{flags}"; else {rest}; fi ;;', "esac"]
    return "\n      ".join(lines)


def bash_completion(page: Page) -> str:
    name = page.words[0]
    cases = "".join(f"    '{' '.join(each.words[1:])}')\n      {bash_case(each)} ;;\n"
                    for each in [page, *page.commands])
    commands = "|".join(command.words[1] for command in page.commands) or "''"
    return f"""_{name}() {{
  local words word previous command='' offer='' each
  # Bash's own words are split at the colon of a SPEC.
  read -ra words <<<"${{COMP_LINE:0:COMP_POINT}}."
  word=${{words[-1]%.}} previous=${{words[-2]}}
  for each in "${{words[@]:1:${{#words[@]}}-2}}"; do
    case $each in
      --) [[ $previous != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$word"); return ;;
      {commands}) command=${{command:-$each}} ;;
    esac
  done
  case $command in
{cases}  esac
  # Not by compgen, which would run what is in a function's name.
  COMPREPLY=()
  [[ $word == ?*:* ]] || offer=${{offer// /$'\\n'}}
  while read -r each; do
    [[ -z $each || $each != "$word"* ]] || printf -v "COMPREPLY[${{#COMPREPLY[@]}}]" %q \\
      "${{each:${{#word}}-${{#2}}}}"
  done <<<"$offer"
}}
complete -o default -F _{name} {name}
"""


def zsh_action(option: Option) -> str:
    """What completes the option's value. A space stands for nothing."""
    if option.choices():
        return f"({' '.join(option.choices())})"
    if option.value == "PID":
        return "_pids"
    return "_files" if option.value in PATH_KINDS else " "


def zsh_arguments(page: Page) -> str:
    rules = []
    for option in page.options:
        value = f":{option.value.partition(':')[0]}:{zsh_action(option)}" if option.value else ""
        text = re.sub(r"([\[\]:])", r"\\\1", option.text)
        rules += [f"*{name}[{text}]{value}" for name in option.names]
    if page.commands:
        names = " ".join(f"{command.words[1]}\\:{shlex.quote(command.summary)}"
                         for command in page.commands)
        rules += [f"1:command:(({names}))", "*::argument:->command"]
    elif page.positionals:
        rules.append("*:SPEC:_pmuclient_specs" if page.takes_spec() else "*:argument:_files")
    return "_arguments " + " \\\n    ".join(map(shlex.quote, rules))


def zsh_completion(page: Page) -> str:
    if not page.commands:
        return f"#compdef {page.words[0]}\n{zsh_arguments(page)}\n"
    cases = "".join(f"  {command.words[1]}) {zsh_arguments(command)} ;;\n"
                    for command in page.commands)
    return f"""#compdef {page.words[0]}
local program=$words[1] context state state_descr line dashes=$words[(i)--]
typeset -A opt_args
if ((dashes < CURRENT)); then
  shift $dashes words
  ((CURRENT -= dashes))
  _normal
  return
fi
_pmuclient_specs() {{
  [[ $PREFIX == ?*:* ]] || {{ _files; return }}
  compadd -- ${{(f)"$($program list "$PREFIX*" 2>/dev/null)"}}
}}
{zsh_arguments(page)} && return
[[ $state != command ]] || case $words[1] in
{cases}esac
"""


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    data = text.encode()
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def main() -> None:
    programs, output = map(Path, sys.argv[1:])
    version = subprocess.check_output([programs / "pmud", "--version"], text=True).strip()
    for name, section in (("pmud", 8), ("pmuclient", 1)):
        page = read_page(programs, [name])
        write(output / "bash" / name, bash_completion(page))
        write(output / "zsh" / f"_{name}", zsh_completion(page))
        for each in [page, *page.commands]:
            write(output / f"man/man{section}/{'-'.join(each.words)}.{section}.gz",
                  man_page(each, section, version))


if __name__ == "__main__":
    main()
