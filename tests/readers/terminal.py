"""A real pseudo-terminal with a shell in it, and pyte to say what a user would see there."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios
import time

import pyte
from rig import BUILD, PATIENCE

ENTER_SCREEN = b"\x1b[?1049h"
LEAVE_SCREEN = b"\x1b[?1049l"
KEYS = {"up": "\x1bOA", "down": "\x1bOB", "right": "\x1bOC", "left": "\x1bOD", "end": "\x1bOF",
        "enter": "\r", "esc": "\x1b"}


class Terminal:
    """pyte has no alternate screen, so there are two of its screens here."""

    def __init__(self, folder, columns=80, rows=24):
        # Of xterm's sequences, pyte does not know those that repeat a character or scroll.
        environment = {"TERM": "screen", "PS1": "$ ", "PATH": f"{BUILD / 'bin'}:/usr/bin:/bin"}
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            os.chdir(folder)
            # Unlike bash, dash never mends the terminal's modes, which would hide a fault.
            os.execve("/bin/dash", ["dash", "-i"], environment)
        self.screens = [pyte.Screen(columns, rows), pyte.Screen(columns, rows)]
        self.streams = [pyte.ByteStream(screen) for screen in self.screens]
        self.is_on_alternate = False
        self.is_cursor_hidden = False
        self.received = b""
        self.unfed = b""
        self.resize(columns, rows)
        self.wait_for(r"^\$")
        self.first_modes = self.modes()

    def close(self):
        group = os.tcgetpgrp(self.fd)
        if group > 0:
            os.killpg(group, signal.SIGKILL)
        os.close(self.fd)
        os.waitpid(self.pid, 0)

    def modes(self):
        return termios.tcgetattr(self.fd)

    def resize(self, columns, rows):
        for screen in self.screens:
            screen.resize(rows, columns)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, *keys):
        os.write(self.fd, "".join(KEYS.get(key, key) for key in keys).encode())

    def job(self):
        """The pid of the command that the shell is running."""
        return os.tcgetpgrp(self.fd)

    def feed(self, data):
        self.received += data
        # A read may end in the middle of a sequence.
        whole = re.fullmatch(rb"(.*?)(\x1b(\[[?\d]*)?)?", self.unfed + data, re.S)
        self.unfed = whole[2] or b""
        for part in re.split(rb"(\x1b\[\?(?:1049|25)[hl])", whole[1]):
            if part in (ENTER_SCREEN, LEAVE_SCREEN):
                self.is_on_alternate = part == ENTER_SCREEN
                self.screens[1].reset()
            elif part in (b"\x1b[?25l", b"\x1b[?25h"):
                self.is_cursor_hidden = part.endswith(b"l")
            else:
                self.streams[self.is_on_alternate].feed(part)

    @property
    def screen(self):
        return self.screens[self.is_on_alternate]

    def text(self):
        rows = [self.screen.buffer[row] for row in range(self.screen.lines)]
        return "\n".join("".join(row[column].data for column in range(self.screen.columns)).rstrip()
                         for row in rows)

    def cursor_row(self):
        """The first line that is in reverse video."""
        bars = [row for row in range(self.screen.lines) if self.screen.buffer[row][0].reverse]
        return self.text().split("\n")[bars[0]] if bars else ""

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"the screen stayed at:\n{self.text()}"
            if select.select([self.fd], [], [], 0.05)[0]:
                self.feed(os.read(self.fd, 1 << 16))

    def wait_for(self, pattern):
        self.wait_until(lambda: re.search(pattern, self.text(), re.M))
        return self.text()
