"""What --why adds to -r, and what it costs the rest of the machine."""

from functools import partial
from statistics import median
from typing import Callable

from patches import redis_rate, start_redis
from processes import Command, Hot
from rig import Rig

ROUND_TRIPS = 50_000


def start(rig: Rig, words: str, spec: str, pid: int) -> Callable[[], str]:
    """Starts a trace, and returns the function that stops it."""
    output = rig.scratch / "why.out"
    output.unlink(missing_ok=True)
    command: Command = [rig.client, *words.split(), spec, "-p", str(pid), "-o", output]
    return rig.start(command).stop


def call_ns(words: str, rig: Rig, option: str) -> float:
    target = Hot(rig.hot, "roomy")
    stop = start(rig, f"{words} {option}", f"{rig.hot}:roomy", target.pid)
    ns = target.call(3_000_000 if "--fast" in words else 30_000)
    stop()
    target.end()
    return ns


def round_trip_ns(words: str, rig: Rig, option: str) -> float:
    target = Hot(rig.switcher, "")
    stop = start(rig, f"{words} {option}", f"{rig.switcher}:round_trip", target.pid)
    ns = 2 * target.call(ROUND_TRIPS)
    stop()
    target.end()
    return ns


def request_ns(rig: Rig, option: str) -> float:
    server, program, socket = start_redis(rig)
    words = f"probe --fast --slower-than 5ms {option}"
    stop = start(rig, words, f"{program}:processCommand", server.pid)
    rate = redis_rate(socket, pipeline=16)
    stop()
    server.stop()
    return 1e9 / rate


CALLS: dict[str, Callable[[Rig, str], float]] = {
    "never waits: `stat`": partial(call_ns, "stat"),
    "never waits: `record`": partial(call_ns, "record -e none"),
    "never waits: `stat --fast`": partial(call_ns, "stat --fast"),
    "never waits: `record --fast`": partial(call_ns, "record --fast"),
    "a pipelined request to Redis: `probe --fast --slower-than 5ms`": request_ns,
    "waits each time: `stat --fast`": partial(round_trip_ns, "stat --fast"),
    "... and is rejected by `--slower-than 5ms`": partial(
        round_trip_ns, "probe --fast --slower-than 5ms"
    ),
}


def least_switch_ns(stranger: Hot) -> float:
    """The effect is smaller than what a neighbour adds, so this takes the best of many spells."""
    return min(stranger.call(2000) for _ in range(25))


def switch_times(rig: Rig, rounds: int, is_floor: bool) -> list[tuple[float, float]]:
    """Each pair is without a trace and with one, whose target has made a call and is now idle."""
    pairs = []
    stranger = Hot(rig.switcher, "")
    target = Hot(rig.hot, "roomy")
    for _ in range(rounds):
        alone = least_switch_ns(stranger)
        if is_floor:
            stop = rig.start([rig.empty_hooks]).stop
        else:
            stop = start(rig, "probe --why", f"{rig.hot}:roomy", target.pid)
        target.call(1)
        pairs.append((alone, least_switch_ns(stranger)))
        stop()
        stranger.call(2 * ROUND_TRIPS)  # The hooks are removed in the background.
    stranger.end()
    target.end()
    return pairs


def print_row(name: str, pairs: list[tuple[float, float]]) -> None:
    without = median(pair[0] for pair in pairs)
    with_why = median(pair[1] for pair in pairs)
    ratio = median(pair[1] / pair[0] for pair in pairs)
    print(f"| {name} | {without:,.0f} | {with_why:,.0f} | {ratio:.2f} |", flush=True)


def report(rig: Rig, rounds: int) -> None:
    print("| a call that | ns with `-r` | ns with `--why` | ratio |\n|---|--:|--:|--:|")
    for name, measure in CALLS.items():
        print_row(name, [(measure(rig, "-r"), measure(rig, "--why")) for _ in range(rounds)])
    print()


def report_switches(rig: Rig, rounds: int) -> None:
    print("| an untraced context switch | ns alone | ns beside it | ratio |\n|---|--:|--:|--:|")
    print_row("empty BPF programs on the two tracepoints", switch_times(rig, rounds, is_floor=True))
    print_row("`--why`", switch_times(rig, rounds, is_floor=False))
    print()
