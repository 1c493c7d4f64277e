"""`pmuclient top`, as a user sees it in a terminal."""

import os
import re
import shutil
import signal
import subprocess
import unittest

from rig import PROGRAMS, Case, run
from terminal import ENTER_SCREEN, Terminal

LONG_NAME = "a_name_that_goes_on_" + "and_on_" * 12 + "to_its_end"
ESCAPES = "\x1b]0;owned\x07\x1b[2J"


class Top(Case):
    def setUp(self):
        super().setUp()
        self.terminal = Terminal(self.folder)
        self.addCleanup(self.terminal.close)
        shutil.copy(PROGRAMS / "puppet", self.folder)

    def start_puppet(self, program="puppet"):
        self.puppet = self.enterContext(subprocess.Popen(
            [self.folder / program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        self.puppet.stdout.readline()

    def order(self, *orders):
        for order in orders:
            print(order, file=self.puppet.stdin, flush=True)
            self.puppet.stdout.readline()

    def run_top(self, arguments):
        self.terminal.type(f"pmuclient top -i 50ms {arguments}; echo status $?\n")

    def watch_puppet(self, arguments="'./puppet:[fg]'"):
        self.start_puppet()
        self.run_top(f"{arguments} -p {self.puppet.pid}")
        self.terminal.wait_for("no hits yet")

    def assert_restored(self):
        self.assertFalse(self.terminal.is_on_alternate)
        self.assertFalse(self.terminal.is_cursor_hidden)
        self.assertEqual(self.terminal.modes(), self.terminal.first_modes)

    def assert_ended(self, status):
        text = self.terminal.wait_for(rf"status {status}\n(.*Stopped.*\n)?\$")
        self.assert_restored()
        self.terminal.type("printf '\\033[H\\033[2J'\n")
        self.terminal.wait_for(r"\A\$\s*\Z")
        return text

    def test_sorts_moves_filters_pauses_and_helps(self):
        terminal = self.terminal
        self.watch_puppet()
        self.order("f 34", "g 1200")
        terminal.wait_for(r"count▼ +now/s +share +function\n +1,200 .*[ :]g\n +34 .*[ :]f$")
        self.assertRegex(terminal.cursor_row(), "[ :]g$")
        for key, name in ("down", "f"), ("up", "g"), ("\x1b[B", "f"):
            terminal.type(key)
            terminal.wait_until(lambda: terminal.cursor_row().endswith(name))

        terminal.type("s")
        terminal.wait_for("now/s▼")
        terminal.type("ss")
        terminal.wait_for(r"function▲\n.*[ :]f\n.*[ :]g$")
        terminal.type("r")
        terminal.wait_for(r"function▼\n.*[ :]g\n.*[ :]f$")

        terminal.type("/F")
        terminal.wait_for(r"function▼\n.*[ :]f\n\n(?s:.*)Filter: F")
        terminal.type("q")
        terminal.wait_for("No row has that text")
        terminal.type("esc")
        terminal.wait_for(r"[ :]g\n.*[ :]f$")

        terminal.type(" ")
        terminal.wait_for("PAUSED")
        self.order("f 1")
        terminal.type("?")
        terminal.wait_for("Sort by the next column")
        terminal.type("esc")
        self.assertIn("1,234 samples", terminal.wait_for("function▼"))
        terminal.type(" ")
        terminal.wait_for("1,235 samples")

        terminal.type("q")
        self.assertRegex(self.assert_ended(0), r"1,200 .*g\n(?s:.*)1,235 hits, 1,235 samples")

    def test_a_row_opens_to_its_histogram_and_stacks(self):
        self.terminal.resize(80, 40)
        self.watch_puppet("./puppet:f -r")
        self.order("f 30", f"plugin {PROGRAMS / 'libfirst.so'}")
        self.terminal.wait_for("31 samples")
        self.terminal.type("enter")
        text = self.terminal.wait_for(r"stack . of 2(?s:.*)stack . of 2(?s:.*)Esc back")
        self.assertRegex(text, r"count 31 .* min \d")
        self.assertEqual(sum(map(int, re.findall(r" (\d+) \|#", text))), 31)
        self.assertRegex(text, r": 30 calls in .*\n +f\+.*\n +(repeat|obey)")
        self.assertRegex(text, r": 1 call in .*\n(?:.*\n){1,3} +use_plugin")
        self.terminal.type("left")
        self.terminal.wait_for("total▼")

    def test_a_row_opens_to_why_its_calls_were_slow(self):
        self.start_puppet(PROGRAMS / "waits")
        self.run_top(f"handle --why -p {self.puppet.pid}")
        self.terminal.wait_for("no hits yet")
        self.order("lock")
        self.terminal.wait_for("handle$")
        self.terminal.type("enter")
        self.terminal.wait_for("waiting for a lock in flush_log")

    def test_names_are_whole_or_have_a_marked_cut_at_any_size(self):
        run("objcopy", "--redefine-sym", f"g={LONG_NAME}", "--redefine-sym", "f=slow_flush_界面",
            self.folder / "puppet")
        self.watch_puppet("'./puppet:slow_*' './puppet:a_name*' -r")
        self.order("f 1", "g 1")
        for columns, rows, name in [(80, 24, r"a_name\w*\.\.\.\w*to_its_end"),
                                    (200, 10, LONG_NAME), (50, 5, r"\.\.\.\w*_end"),
                                    (1, 1, None), (80, 24, r"a_name\w*\.\.\.\w*to_its_end")]:
            self.terminal.resize(columns, rows)
            if name:
                self.terminal.wait_for(rf"(?s)\A(?=.*_界面$).*{name}$")
        self.terminal.wait_for(r"q quit.*\Z")
        self.terminal.type("/a_name", "enter", "enter")
        self.terminal.wait_until(lambda: LONG_NAME in self.terminal.text().replace("\n", ""))

    def test_escapes_in_names_and_strings_stay_text(self):
        run("objcopy", "--redefine-sym", f"use_plugin=use{ESCAPES}", self.folder / "puppet")
        self.terminal.resize(200, 40)
        plugin = shutil.copy(PROGRAMS / "libfirst.so", self.folder / f"p{ESCAPES}")
        self.watch_puppet("'./puppet:use*' -r -a s=arg0:str --by s,comm --slowest 1")
        self.order("name \x1b[2Jgone", f"plugin {plugin}")
        self.terminal.wait_for(r"\\x1b\[2Jgone .*use\\x1b\]0;owned\\x07.*p\\x1b\]0;owned")
        self.terminal.type("enter")
        self.terminal.wait_for(r"stack 1 of 1.*\n +use\\x1b\]0;owned")
        self.terminal.type("q")
        self.assert_ended(0)
        self.assertNotIn(b"\x1b]", self.terminal.received)

    def test_restores_the_terminal_on_every_way_out(self):
        def send(number):
            return lambda: os.kill(self.terminal.job(), number)

        def kill_daemon():
            job = self.terminal.job()
            with open(f"/proc/{job}/task/{job}/children") as children:
                os.kill(int(children.read()), signal.SIGKILL)

        # In a build with ASan, its handler would take SIGSEGV, and exit with a report.
        self.terminal.type("ulimit -c 0; export ASAN_OPTIONS=handle_segv=0\n")
        for way_out, status in [(lambda: self.terminal.type("\x03"), 0),
                                (lambda: self.terminal.type("\x1c"), 128 + signal.SIGQUIT),
                                (send(signal.SIGTERM), 0),
                                (send(signal.SIGUSR2), 128 + signal.SIGUSR2),
                                (send(signal.SIGSEGV), 128 + signal.SIGSEGV),
                                (kill_daemon, 1),
                                (lambda: self.puppet.stdin.close(), 0)]:
            self.watch_puppet()
            self.assertTrue(self.terminal.is_on_alternate)
            self.assertNotEqual(self.terminal.modes(), self.terminal.first_modes)
            way_out()
            self.assert_ended(status)

    def test_steps_aside_at_ctrl_z_and_comes_back(self):
        terminal = self.terminal
        self.watch_puppet()
        terminal.type("\x1a")
        self.assert_ended(128 + signal.SIGTSTP)
        terminal.type("bg; echo in the $?\n")
        terminal.wait_for("in the 0")
        self.order("f 7")
        self.assert_restored()
        terminal.type("fg; echo status $?\n")
        terminal.wait_for(r"7 samples(?s:.*)q quit")
        terminal.type("q")
        self.assert_ended(0)

    def test_a_command_keeps_its_output_and_gets_its_input(self):
        terminal = self.terminal
        self.run_top("./puppet:f -- sh -c 'test -t 0 -a -t 1 && exec ./puppet'")
        self.assertNotIn("ready", terminal.wait_for("no hits yet"))
        terminal.type("o")
        terminal.wait_for("^ready$")
        terminal.type("i", "f 5", "enter")
        terminal.wait_for(r"^5 samples(?s:.*)^ready\ndone$")
        terminal.type("q")
        terminal.wait_for(r"^ready\ndone\n(?s:.*)5 hits(?s:.*)runs on untraced")
        self.assert_restored()
        terminal.type("name x\n")
        terminal.wait_for("^name x\ndone$")
        terminal.type("\x04")
        self.assert_ended(0)

    def test_a_descendant_can_write_after_the_end(self):
        os.mkfifo(self.folder / "go")
        self.run_top("./puppet:f -- sh -c '(read x <go; echo late $x) & exit 3'")
        self.assert_ended(3)
        (self.folder / "go").write_text("word\n")
        self.terminal.wait_for("late word")

    def test_writes_plain_tables_without_a_screen(self):
        self.start_puppet()
        for command in "pmuclient top {} | cat", "TERM=dumb pmuclient top {}":
            arguments = f"./puppet:f -i 50ms -n 2 -p {self.puppet.pid}"
            self.terminal.type(command.format(arguments) + "; echo status $?\n")
            self.terminal.wait_for("Ctrl-C stops")
            self.order("f 1")
            self.terminal.wait_for(r"count +now/s.*\n +1 ")
            self.order("f 1")
            self.assert_ended(0)
        self.assertNotIn(ENTER_SCREEN, self.terminal.received)


if __name__ == "__main__":
    unittest.main()
