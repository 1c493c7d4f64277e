"""Random signatures in Rust."""

from functools import partial

from generator import Generator, Type

PRELUDE = r"""
#![allow(warnings)]
use std::num::NonZeroU32;
trait Show { fn show(&self) -> String; }
macro_rules! by_debug { ($($t:ty),*) => {
    $(impl Show for $t { fn show(&self) -> String { format!("{:?}", self) } })*
} }
by_debug!(i8, u8, i16, u16, i32, u32, i64, u64, i128, u128, f32, f64);
by_debug!(bool, &str, String, NonZeroU32);
fn list<T: Show>(all: &[T]) -> String {
    format!("[{}]", all.iter().map(Show::show).collect::<Vec<_>>().join(","))
}
fn variant(name: &str, data: String) -> String { format!("{{\"{}\":{}}}", name, data) }
impl<T: Show> Show for Vec<T> { fn show(&self) -> String { list(self) } }
impl<T: Show> Show for &[T] { fn show(&self) -> String { list(self) } }
impl<T: Show> Show for Box<T> { fn show(&self) -> String { (**self).show() } }
impl<A: Show, B: Show> Show for (A, B) {
    fn show(&self) -> String { format!("[{},{}]", self.0.show(), self.1.show()) }
}
impl<T: Show> Show for Option<T> {
    fn show(&self) -> String {
        match self { Some(v) => variant("Some", v.show()), None => "\"None\"".into() }
    }
}
impl<T: Show, E: Show> Show for Result<T, E> {
    fn show(&self) -> String {
        match self { Ok(v) => variant("Ok", v.show()), Err(e) => variant("Err", e.show()) }
    }
}
// The compiler cannot know the value, and so cannot specialise a function for it.
fn hide<T>(mut v: T) -> T {
    unsafe { std::arch::asm!("/* {0} */", in(reg) &mut v) };
    v
}
"""


class RustGenerator(Generator):
    def integer_literal(self, name: str, bits: int) -> str:
        return f"{self.integer(bits, name.startswith('i'))}{name}"

    def add_basic_types(self) -> None:
        self.lines.append(PRELUDE)
        for bits in (8, 16, 32, 64, 128):
            for name in (f"i{bits}", f"u{bits}"):
                self.types.append(Type(name, partial(self.integer_literal, name, bits)))
        self.types += [
            Type("f32", lambda: f"{self.real()}f32"),
            Type("f64", lambda: f"{self.real()}f64"),
            Type("bool", lambda: self.random.choice(["true", "false"])),
            Type("bool", lambda: self.random.choice(["true", "false"])),
            Type("&'static str", self.text),
            Type("String", lambda: f"String::from({self.text()})"),
            Type("NonZeroU32", lambda: f"NonZeroU32::new({self.random.randint(1, 99)}).unwrap()"),
        ]

    def add_struct(self, name: str) -> None:
        parts = self.part_types(3)
        members = ", ".join(f"m{i}: {part.name}" for i, part in enumerate(parts))
        shows = ", ".join(
            f'format!("\\"m{i}\\":{{}}", self.m{i}.show())' for i in range(len(parts)))
        self.lines.append(f"""
            {"#[repr(C)]" if self.one_in(3) else ""} struct {name} {{ {members} }}
            impl Show for {name} {{
                fn show(&self) -> String {{ format!("{{{{{{}}}}}}", [{shows}].join(",")) }}
            }}""")

        def literal() -> str:
            return f"{name} {{ {', '.join(f'm{i}: {p.literal()}' for i, p in enumerate(parts))} }}"
        self.add_type(name, literal, parts)

    def add_enum(self, name: str) -> None:
        variants = [[] if self.one_in(2) else self.part_types(self.random.choice([1, 1, 2]))
                    for _ in range(self.random.randint(2, 4))]
        declared, arms = [], []
        for index, parts in enumerate(variants):
            members = ", ".join(part.name for part in parts)
            declared.append(f"V{index}({members})" if parts else f"V{index}")
            arms.append(f"Self::V{index}" + [
                f' => "\\"V{index}\\"".into()',
                f'(a) => variant("V{index}", a.show())',
                f'(a, b) => variant("V{index}", format!("[{{}},{{}}]", a.show(), b.show()))',
            ][len(parts)])
        self.lines.append(f"""
            {self.random.choice(["", "", "", "#[repr(u8)]", "#[repr(C)]"])}
            enum {name} {{ {", ".join(declared)} }}
            impl Show for {name} {{
                fn show(&self) -> String {{ match self {{ {", ".join(arms)} }} }}
            }}""")

        def literal() -> str:
            index = self.random.randrange(len(variants))
            data = ", ".join(part.literal() for part in variants[index])
            return f"{name}::V{index}" + (f"({data})" if data else "")
        self.add_type(name, literal, sum(variants, []))

    def add_random_type(self, name: str) -> None:
        kind = self.random.choice(
            ["struct", "enum", "option", "option", "result", "tuple", "vec", "slice", "box"])
        if kind == "struct":
            return self.add_struct(name)
        if kind == "enum":
            return self.add_enum(name)
        first, second = self.part_types(1)[0], self.part_types(1)[0]
        # A sequence of bytes is shown as a buffer.
        if first.name == "u8" and kind in ("vec", "slice"):
            first = self.types[0]
        source, literal = {
            "option": (f"Option<{first.name}>",
                       lambda: "None" if self.one_in(3) else f"Some({first.literal()})"),
            "box": (f"Option<Box<{first.name}>>",
                    lambda: "None" if self.one_in(3) else f"Some(Box::new({first.literal()}))"),
            "result": (f"Result<{first.name}, {second.name}>",
                       lambda: f"Ok({first.literal()})" if self.one_in(2)
                       else f"Err({second.literal()})"),
            "tuple": (f"({first.name}, {second.name})",
                      lambda: f"({first.literal()}, {second.literal()})"),
            "vec": (f"Vec<{first.name}>", lambda: f"vec![{self.some_of(first)}]"),
            "slice": (f"&'static [{first.name}]", lambda: f"&*vec![{self.some_of(first)}].leak()"),
        }[kind]
        self.lines.append(f"type {name} = {source};")
        self.add_type(name, literal, [first, second])

    def add_function(self, name: str, parameters: list[Type]) -> list[str]:
        result = self.result_type()
        declared = ", ".join(f"a{i}: {own.name}" for i, own in enumerate(parameters))
        keys = ",".join(f'\\"a{i}\\":{{}}' for i in range(len(parameters)))
        shows = "".join(f"a{i}.show(), " for i in range(len(parameters)))
        # The debug info does not say that a function has C's convention.
        self.lines.append(f"""
            #[inline(never)]
            {'extern "C"' if self.one_in(8) else ""} fn {name}({declared}) -> {result.name} {{
                let r: {result.name} = hide({result.literal()});
                println!("{{{{\\"function\\":\\"{name}\\",\\"args\\":{{{{{keys}}}}},\\
                          \\"results\\":[{{}}]}}}}", {shows} r.show());
                r
            }}""")
        use = "" if self.one_in(6) else "hide"
        return [f"{use}({name}({', '.join(f'hide({own.literal()})' for own in parameters)}));"
                for _ in range(2)]

    def add_main(self, calls: list[str]) -> None:
        for number, call in enumerate(calls):
            self.lines.append(f"#[inline(never)] fn call{number}() {{ {call} }}")
        self.lines += ["fn main() {", *(f"call{number}();" for number in range(len(calls))), "}"]
