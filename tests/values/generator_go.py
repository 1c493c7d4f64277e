"""Random signatures in Go."""

from functools import partial

from generator import Generator, Type

PRELUDE = r"""package main

import (
    "errors"
    "fmt"
    "io/fs"
    "reflect"
    "strings"
    "syscall"
)

var _ = errors.New
var _ = fs.ErrExist
var _ = syscall.ENOENT

type Receiver struct{ m0, m1 int32 }

func show(v reflect.Value) string {
    var parts []string
    switch v.Kind() {
    case reflect.Struct:
        for i := 0; i < v.NumField(); i++ {
            parts = append(parts, fmt.Sprintf("%q:%s", v.Type().Field(i).Name, show(v.Field(i))))
        }
        return "{" + strings.Join(parts, ",") + "}"
    case reflect.Slice, reflect.Array:
        for i := 0; i < v.Len(); i++ {
            parts = append(parts, show(v.Index(i)))
        }
        return "[" + strings.Join(parts, ",") + "]"
    case reflect.Interface:
        if v.IsNil() {
            return "null"
        }
        if err, ok := v.Interface().(error); ok {
            return fmt.Sprintf(`{"type":"%T","text":%q}`, err, err.Error())
        }
        return fmt.Sprintf(`{"type":"%s","value":%s}`, v.Elem().Type(), show(v.Elem()))
    case reflect.String:
        return fmt.Sprintf("%q", v.String())
    }
    return fmt.Sprint(v)
}

//go:noinline
func json[T any](v T) string { return show(reflect.ValueOf(&v).Elem()) }
"""


class GoGenerator(Generator):
    def integer_literal(self, name: str, bits: int) -> str:
        return f"{name}({self.integer(bits, name.startswith('i'))})"

    def error_literal(self) -> str:
        number = f"syscall.Errno({self.random.randint(1, 34)})"
        return "error(" + self.random.choice([
            "nil", number, f"errors.New({self.text()})", f'fmt.Errorf("in: %w", {number})',
            f'&fs.PathError{{Op: "open", Path: {self.text()}, Err: {number}}}',
        ]) + ")"

    def add_basic_types(self) -> None:
        self.lines.append(PRELUDE)
        for bits in (8, 16, 32, 64):
            for name in (f"int{bits}", f"uint{bits}"):
                self.types.append(Type(name, partial(self.integer_literal, name, bits)))
        self.types += [
            Type("float32", lambda: f"float32({self.real()})"),
            Type("float64", lambda: f"float64({self.real()})"),
            Type("bool", lambda: self.random.choice(["true", "false"])),
            Type("string", self.text),
            Type("string", self.text),
        ]
        plain = list(self.types)
        self.types += [
            Type("any", lambda: f"any({self.random.choice(plain).literal()})"),
            Type("error", self.error_literal),
            Type("error", self.error_literal),
            Type("struct{}", lambda: "struct{}{}"),
        ]

    def add_random_type(self, name: str) -> None:
        kind = self.random.choice(["struct", "struct", "struct", "slice", "array"])
        parts = self.part_types(4 if kind == "struct" else 1)
        # A slice of bytes is shown as a buffer.
        first = self.types[0] if parts[0].name == "uint8" else parts[0]
        if kind == "slice":
            self.lines.append(f"type {name} []{first.name}")
            return self.add_type(name, lambda: f"{name}{{{self.some_of(first)}}}", parts)
        if kind == "array":
            parts = [first] * self.random.choice([0, 1, 1, 2])
            self.lines.append(f"type {name} [{len(parts)}]{first.name}")
        else:
            members = "; ".join(f"M{i} {part.name}" for i, part in enumerate(parts))
            self.lines.append(f"type {name} struct {{ {members} }}")
        self.add_type(
            name, lambda: f"{name}{{{', '.join(part.literal() for part in parts)}}}", parts)

    def add_function(self, name: str, parameters: list[Type]) -> list[str]:
        results = [self.any_type() for _ in range(self.random.choice([0, 1, 1, 2, 3, 5]))]
        # The debug info is most likely to be incomplete for what has no name.
        names = ["_" if self.one_in(8) else f"a{i}" for i in range(len(parameters))]
        declared = ", ".join(f"{own} {part.name}" for own, part in zip(names, parameters))
        result_name = self.random.choice(["", "", "_", "named{}"])
        returned = ", ".join(f"{result_name.format(i)} {own.name}" for i, own in enumerate(results))
        form = self.random.choice(["plain", "plain", "method", "generic"])
        head = {"method": f"({self.random.choice(['', 'self '])}Receiver) {name}",
                "generic": f"{name}[G any]"}.get(form, name)
        callee = {"method": f"Receiver{{1, 2}}.{name}", "generic": f"{name}[int]"}.get(form, name)
        shown_args = ' + "," + '.join(f'`"{own}":` + json({own})' for own in names if own != "_")
        shown_results = ' + "," + '.join(f"json(r{i})" for i in range(len(results)))
        variables = "".join(f"r{i} := {own.literal()}\n" for i, own in enumerate(results))
        self.lines.append(f"""
            //go:noinline
            func {head}({declared}) ({returned}) {{
                {"defer func() {}()" if self.one_in(5) else ""}
                {variables}
                fmt.Println(`{{"function":"{name}","args":{{` + {shown_args or '""'} +
                    `}},"results":[` + {shown_results or '""'} + "]}}")
                return {", ".join(f"r{i}" for i in range(len(results)))}
            }}""")
        return [f"{callee}({', '.join(own.literal() for own in parameters)})" for _ in range(2)]

    def add_main(self, calls: list[str]) -> None:
        self.lines += ["func main() {", *calls, "}"]
