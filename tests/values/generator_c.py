"""Random signatures in C, and in C++ with its library's types."""

from collections.abc import Callable
from functools import partial

from generator import Generator, Type

PRELUDE = r"""
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <wchar.h>
#define P printf
// The compiler cannot know the value, and so cannot specialise a function for it.
#define HIDE(v) __asm__ volatile("" : : "r"(&v) : "memory")
typedef __int128 i128;
typedef unsigned __int128 u128;
typedef const char *text;
typedef const wchar_t *wide;
static void show_u128(u128 v) {
  if (v >= 10) show_u128(v / 10);
  P("%d", (int)(v % 10));
}
static void show_i128(i128 v) {
  if (v < 0) P("-");
  show_u128(v < 0 ? -v : v);
}
static void show_text(text v) { P("\"%s\"", v); }
static void show_wide(wide v) { P("\"%ls\"", v); }
typedef bool boolean;
static void show_boolean(bool v) { P(v ? "true" : "false"); }
static void show_float(float v) { P("%g", v); }
static void show_double(double v) { P("%g", v); }
"""

CXX_PRELUDE = r"""
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
using std::string, std::wstring, std::string_view;
static void show_string(const string &v) { show_text(v.c_str()); }
static void show_wstring(const wstring &v) { show_wide(v.c_str()); }
static void show_string_view(string_view v) { show_string(string(v)); }
"""


class CGenerator(Generator):
    # How a function that shows a value takes it.
    taken = ""

    def integer_literal(self, name: str, bits: int, is_signed: bool) -> str:
        number = self.integer(bits, is_signed) % (1 << 128)
        return f"({name})((u128){number >> 64}ULL << 64 | {number % (1 << 64)}ULL)"

    def add_basic_types(self) -> None:
        self.lines.append(PRELUDE)
        for bits in (8, 16, 32, 64, 128):
            for is_signed in (True, False):
                name = f"{'i' if is_signed else 'u'}{bits}"
                self.types.append(Type(name, partial(self.integer_literal, name, bits, is_signed)))
                if bits < 128:
                    self.lines.append(f"typedef {'' if is_signed else 'u'}int{bits}_t {name};")
                    self.add_show(name, "show_i128(v);")
        for name in ("float", "double") * 2:
            self.types.append(Type(name, partial(lambda own: f"({own}){self.real()}", name)))
        self.types += [
            Type("boolean", lambda: self.random.choice(["true", "false"])),
            Type("text", self.text, is_pointer=True),
            Type("wide", lambda: "L" + self.text(), is_pointer=True),
        ]

    def add_show(self, name: str, body: str) -> None:
        self.lines.append(f"static void show_{name}(const {name} {self.taken}v) {{ {body} }}")

    def struct_literal(self, name: str, members: str) -> str:
        return f"({name}){{{members}}}"

    def add_struct(self, name: str, extra: str = "") -> None:
        parts = self.part_types(self.random.choice([2, 2, 3, 5]))
        is_packed = self.one_in(10) and all(part.name[0] in "iufd" for part in parts)
        declarations, shows = [], []
        literals: list[Callable[[], str]] = []
        for index, part in enumerate(parts):
            member = f"m{index}"
            show = f"show_{part.name}(v.{member});"
            if part.name in ("i16", "i32", "i64") and self.one_in(4):
                declarations.append(f"{part.name} {member} : 11;")
                literals.append(lambda: str(self.random.randint(-1000, 1000)))
            elif self.one_in(6) and not part.is_pointer:
                declarations.append(f"{part.name} {member}[2];")
                literals.append(partial(self.two_of, part))
                both = ' P(","); '.join(f"show_{part.name}(v.{member}[{i}]);" for i in (0, 1))
                show = f'P("["); {both} P("]");'
            else:
                declarations.append(f"{part.name} {member};")
                literals.append(part.literal)
            shows.append(f'P("\\"{member}\\":"); {show}')
        packed = "__attribute__((packed))" if is_packed else ""
        self.lines.append(
            f"typedef struct {packed} {name} {{ {' '.join(declarations)} {extra} }} {name};")
        self.add_show(name, 'P("{"); ' + ' P(","); '.join(shows) + ' P("}");')
        self.add_type(
            name, lambda: self.struct_literal(name, ", ".join(own() for own in literals)), parts)

    def two_of(self, part: Type) -> str:
        return f"{{{part.literal()}, {part.literal()}}}"

    def add_random_type(self, name: str) -> None:
        self.add_struct(name)

    def add_function(self, name: str, parameters: list[Type]) -> list[str]:
        result = self.result_type()
        declared = ", ".join(f"{own.name} a{i}" for i, own in enumerate(parameters)) or "void"
        shows = ' P(","); '.join(
            f'P("\\"a{i}\\":"); show_{own.name}(a{i});' for i, own in enumerate(parameters))
        # A compiler may change how a static function is called, if a result is not used.
        self.lines.append(f"""
            {"static" if self.one_in(3) else ""} __attribute__((noinline))
            {result.name} {name}({declared}) {{
              {result.name} r = {result.literal()};
              HIDE(r);
              P("{{\\"function\\":\\"{name}\\",\\"args\\":{{"); {shows}
              P("}},\\"results\\":["); show_{result.name}(r); P("]}}\\n");
              return r;
            }}""")
        uses_result = not self.one_in(6)
        calls = []
        for _ in range(2):
            values = "".join(f"{own.name} a{i} = {own.literal()}; HIDE(a{i}); "
                             for i, own in enumerate(parameters))
            call = f"{name}({', '.join(f'a{i}' for i in range(len(parameters)))});"
            calls.append(values + (f"{result.name} r = {call} HIDE(r);" if uses_result else call))
        return calls

    def add_main(self, calls: list[str]) -> None:
        for number, call in enumerate(calls):
            self.lines.append(f"__attribute__((noinline)) void call{number}(void) {{ {call} }}")
        statements = " ".join(f"call{number}();" for number in range(len(calls)))
        self.lines.append(f"int main(void) {{ {statements} }}")


class CxxGenerator(CGenerator):
    taken = "&"

    def add_basic_types(self) -> None:
        super().add_basic_types()
        self.lines.append(CXX_PRELUDE)
        self.types += [
            Type("string", lambda: f"string({self.text()})"),
            Type("wstring", lambda: f"wstring(L{self.text()})"),
            Type("string_view", lambda: f"string_view({self.text()})"),
        ]

    def struct_literal(self, name: str, members: str) -> str:
        return f"{name}{{{members}}}"

    def add_random_type(self, name: str) -> None:
        kind = self.random.choice(["struct", "struct", "vector", "optional", "shared_ptr", "pair"])
        if kind == "struct":
            extras = ["", "", f"~{name}() {{}}", f"~{name}() = default;"]
            return self.add_struct(name, self.random.choice(extras))
        # A vector<bool> is packed, and one of bytes is shown as a buffer.
        first, second = self.part_types(1)[0], self.part_types(1)[0]
        if first.name in ("boolean", "u8"):
            first = self.types[4]
        arguments = f"{first.name}, {second.name}" if kind == "pair" else first.name
        self.lines.append(f"using {name} = std::{kind}<{arguments}>;")
        show = f"show_{first.name}"
        if kind == "vector":
            loop = f'for (auto &e : v) {{ if (&e != &v[0]) P(","); {show}(e); }}'
            self.add_show(name, f'P("["); {loop} P("]");')
            self.add_type(name, lambda: f"{name}(std::initializer_list<{first.name}>"
                          f"{{{self.some_of(first)}}})", [first])
        elif kind == "pair":
            self.add_show(name, f'P("{{\\"first\\":"); {show}(v.first); P(",\\"second\\":");'
                          f'show_{second.name}(v.second); P("}}");')
            self.add_type(name, lambda: f"{name}({first.literal()}, {second.literal()})",
                          [first, second])
        else:
            make = f"std::make_{'shared' if kind == 'shared_ptr' else kind}<{first.name}>"
            self.add_show(name, f'if (v) {show}(*v); else P("null");')
            self.add_type(
                name, lambda: f"{name}()" if self.one_in(3) else f"{make}({first.literal()})",
                [first])
