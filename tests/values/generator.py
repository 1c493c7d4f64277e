"""Writes a program of functions with random signatures. A subclass supplies one language.

Each function prints what it receives and what it returns, as a line of JSON in pmud's own forms:

    {"function": "f7", "args": {"a0": [1, 2]}, "results": [{"Some": 5}]}
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

TYPES_PER_PROGRAM = 60
MAX_DEPTH = 3


@dataclass
class Type:
    name: str
    # Returns the source text of a random value.
    literal: Callable[[], str]
    depth: int = 0
    # pmud does not follow such a pointer when it is all of a result.
    is_pointer: bool = False


class Generator(ABC):
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.lines: list[str] = []
        self.types: list[Type] = []

    @abstractmethod
    def add_basic_types(self) -> None:
        """Also writes the beginning of the program."""

    @abstractmethod
    def add_random_type(self, name: str) -> None:
        ...

    @abstractmethod
    def add_function(self, name: str, parameters: list[Type]) -> list[str]:
        """Returns the statements that call it."""

    @abstractmethod
    def add_main(self, calls: list[str]) -> None:
        ...

    def program(self, functions: int) -> str:
        self.add_basic_types()
        for number in range(TYPES_PER_PROGRAM):
            self.add_random_type(f"T{number}")
        calls = []
        for number in range(functions):
            count = self.random.choice([0, 1, 1, 2, 2, 3, 4, 6, 9])
            calls += self.add_function(f"f{number}", [self.any_type() for _ in range(count)])
        self.add_main(calls)
        return "\n".join(self.lines) + "\n"

    def any_type(self) -> Type:
        return self.random.choice(self.types)

    def result_type(self) -> Type:
        return self.random.choice([own for own in self.types if not own.is_pointer])

    def part_types(self, most: int) -> list[Type]:
        """Small structs of numbers are where conventions differ most, so those are common."""
        deepest = self.random.choice([0, 0, 1, MAX_DEPTH - 1])
        choices = [own for own in self.types if own.depth <= deepest]
        return self.random.choices(choices, k=self.random.randint(1, most))

    def add_type(self, name: str, literal: Callable[[], str], parts: list[Type]) -> None:
        self.types.append(Type(name, literal, 1 + max((part.depth for part in parts), default=0)))

    def integer(self, bits: int, is_signed: bool) -> int:
        most_bits = bits - 1 if is_signed else bits
        number = self.random.getrandbits(self.random.choice([3, most_bits, most_bits]))
        return -number if is_signed and self.one_in(2) else number

    def real(self) -> str:
        """It has few digits, and is exact in any float."""
        return str(self.random.randint(-999, 999) / 4)

    def text(self) -> str:
        length = self.random.choice([0, 1, 5, 22, 23, 70])
        return '"' + "".join(self.random.choices("abcxyz019 ", k=length)) + '"'

    def some_of(self, element: Type) -> str:
        return ", ".join(element.literal() for _ in range(self.random.randint(0, 3)))

    def one_in(self, count: int) -> bool:
        return self.random.randrange(count) == 0
