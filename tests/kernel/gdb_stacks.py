"""Run inside gdb: prints the stack at each call of $FUNCTION, for real_programs_test.cc."""

import os

import gdb

MAX_STACKS = 150


def elf_address(pc):
    """Each file here is position-independent, so its lowest mapping is its address 0."""
    with open(f"/proc/{gdb.selected_inferior().pid}/maps") as maps:
        rows = [line.split() for line in maps]
    spans = [(*(int(end, 16) for end in row[0].split("-")), row[-1]) for row in rows]
    path = next(path for start, end, path in spans if start <= pc < end)
    base = min(start for start, _, own in spans if own == path)
    return f"{os.path.basename(path)}+{pc - base:#x}"


def describe_stack():
    frames = []
    frame = gdb.newest_frame()
    # A probe's own frame is that of its function, whatever the first instruction was inlined from.
    while frame.type() == gdb.INLINE_FRAME:
        frame = frame.older()
    while frame is not None:
        # gdb invents frames for tail calls, which have left nothing on the stack.
        if frame.type() != gdb.TAILCALL_FRAME:
            inlined = frame.type() == gdb.INLINE_FRAME
            place = "inlined" if inlined else elf_address(frame.pc() - (1 if frames else 0))
            frames.append(place)
        frame = frame.older()
    return " ".join(frames)


class Counter(gdb.Breakpoint):
    calls = 0

    def stop(self):
        self.calls += 1
        if self.calls <= MAX_STACKS:
            print("STACK", describe_stack())
        return False


for setting in ("backtrace past-main on", "backtrace past-entry on"):
    gdb.execute(f"set {setting}")
for variable in ("LINES", "COLUMNS"):
    gdb.execute(f"unset environment {variable}")
gdb.execute("tcatch load libc.so")
gdb.execute("run")
counter = Counter("*" + os.environ["FUNCTION"])
gdb.execute("continue")
print("CALLS", counter.calls)
