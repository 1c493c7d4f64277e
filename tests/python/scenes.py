"""scenes.py SCENE FILE: plays a scene that calls witness.hit, and writes to FILE what Python itself
says the stack was at each hit."""

import asyncio
import contextlib
import gc
import importlib
import io
import json
import os
import signal
import sys
import threading
import time
import traceback
from types import FrameType
from typing import Any, Callable, Generator, Iterator, Optional

witness: Any = importlib.import_module("witness")
stacks: dict[int, list[tuple[str, str, Optional[int]]]] = {}


def observe(number: int, frame: Optional[FrameType]) -> None:
    if frame is None:
        stacks[number] = []
        return
    # extract_stack has only the last part of a function's name.
    names = [one.f_code.co_qualname for one, _ in traceback.walk_stack(frame)]
    summaries = reversed(traceback.extract_stack(frame))
    # A module's first instruction is on line 0, which pmud shows as no line.
    stacks[number] = [
        (name, one.filename, one.lineno or None) for name, one in zip(names, summaries)
    ]


def use_libraries() -> None:
    import argparse
    import ast
    import difflib
    import email
    import pprint
    import re
    import tomllib
    from fractions import Fraction

    source = open(argparse.__file__).read()[:9000].rpartition("\n\n\n")[0]
    text = ast.unparse(ast.parse(source))
    list(difflib.ndiff(source.splitlines()[60:100], text.splitlines()[:40]))
    table = tomllib.loads("[a]\nb = [1, {c = 2.5}]\n[a.d]\ne = 1979-05-27T07:32:00Z\n")
    pprint.pformat([table] * 5, width=20)
    json.dumps([[{"a": [1, None]}]] * 20, indent=1)
    re.purge()
    re.compile(r"(?P<a>x|y(?:[a-f]{2,}|\d+?)*)(?=z)(?P=a)")
    email.message_from_string("Subject: =?utf-8?q?caf=C3=A9?=\n\nbody\n").as_string()
    sum(Fraction(1, n) for n in range(1, 40))
    asyncio.run(wait_for_tasks())


def library() -> None:
    """The collector and a timer stop specialised code anywhere. A profiler sees calls begin."""
    gc.callbacks.append(witness.hit)
    gc.set_threshold(60)
    signal.signal(signal.SIGVTALRM, witness.hit)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    while len(stacks) < 1500:
        use_libraries()
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    gc.callbacks.clear()
    sys.setprofile(witness.hit_sometimes)
    while len(stacks) < 3000:
        use_libraries()
    sys.setprofile(None)


async def task(depth: int) -> None:
    await asyncio.sleep(0)
    witness.hit()
    if depth > 0:
        await task(depth - 1)


async def wait_for_tasks() -> None:
    await asyncio.gather(task(2), task(1))


def counting() -> Generator[int, None, None]:
    for number in range(3):
        witness.hit()
        try:
            yield number
        except KeyError:
            witness.hit()


def delegating() -> Generator[int, None, None]:
    yield from counting()


@contextlib.contextmanager
def managed() -> Iterator[None]:
    witness.hit()
    yield
    witness.hit()


class Cart:
    def __init__(self) -> None:
        witness.hit()

    def __del__(self) -> None:
        witness.hit()

    @property
    def total(self) -> int:
        return len([witness.hit() for _ in range(2)])


def descend(depth: int, last: Callable[[], object]) -> None:
    if depth > 0:
        descend(depth - 1, last)
    else:
        last()


def features() -> None:
    def größe() -> None:
        def 合計() -> None:
            witness.hit(
                "on",
                "several lines",
            )

        合計()

    # After some rounds the code is specialised.
    for _ in range(30):
        größe()
        assert Cart().total == 2
        with managed():
            sorted([2, 1], key=lambda number: witness.hit() or number)
        generator = delegating()
        next(generator)
        generator.throw(KeyError())
        list(generator)
        witness.call_from_c(lambda: descend(3, witness.hit))
    asyncio.run(wait_for_tasks())
    exec(compile("\n" * 70000 + "witness.hit()", "/no such/\U0001F40D.py", "exec"))
    exec(compile("x = 1\n" * 3000 + "witness.hit()", "long", "exec"))
    descend(200, witness.hit)


def threads() -> None:
    def work(depth: int) -> None:
        for _ in range(50):
            descend(depth, witness.hit)

    sys.setswitchinterval(1e-5)
    for _ in range(3):
        workers = [threading.Thread(target=work, args=(depth,)) for depth in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    witness.call_in_foreign_thread(lambda: descend(1, witness.hit))


def reuse() -> None:
    """Each function is freed before the next is made, so that they come to share addresses."""
    addresses = set()
    for number in range(300):
        source = f"def f{number % 3}():\n" + "\n" * (number % 7) + "    witness.hit()\n"
        source += f"def call():\n    for _ in range(12): f{number % 3}()\n"
        space: dict[str, Any] = {"witness": witness}
        exec(compile(source, f"made{number % 5}", "exec"), space)
        space["call"]()
        addresses.add(id(space[f"f{number % 3}"].__code__))
        space.clear()
    assert len(addresses) < 150


def churn() -> None:
    """Makes more code than the daemon keeps, so that the outer frames have to be sent again."""
    code = compile("witness.hit()", "churn", "exec")
    for number in range(900):
        padding = b"\x80\x00" * 50000
        exec(code.replace(co_name=f"n{number}", co_qualname=f"n{number}",
                          co_firstlineno=number + 1, co_linetable=code.co_linetable + padding))
        descend(number % 50, witness.hit)
        time.sleep(0.001)


def fork() -> None:
    descend(1, witness.hit)
    child = os.fork()
    if child == 0:
        descend(2, witness.hit)
    else:
        os.waitpid(child, 0)
        os._exit(0)


if __name__ == "__main__":
    witness.observe(observe)
    with contextlib.redirect_stdout(io.StringIO()):
        globals()[sys.argv[1]]()
    with open(sys.argv[2], "w") as file:
        json.dump(stacks, file)
