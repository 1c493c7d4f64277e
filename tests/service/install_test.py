"""What cmake --install leaves, used from where it lies."""

import os
import pty
import select
import shlex
import subprocess

from rig import BUILD, PATIENCE, Case, run


class Installed(Case):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder / "prefix"
        self.install()
        self.environment = {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "LC_ALL": "C.UTF-8",
                            "HOME": str(self.folder), "TERM": "dumb"}

    def install(self):
        # As cmake --install does, but without its list of files in the build folder.
        for part in ("libpmu", "packaging"):
            run("cmake", f"-DCMAKE_INSTALL_PREFIX={self.prefix}", "-P",
                BUILD / part / "cmake_install.cmake")

    def use(self, *command):
        return run(*command, cwd=self.folder, env=self.environment)

    def test_the_main_job_runs(self):
        out = self.use("pmuclient", "probe", "libc:inet_pton", "--", "ping", "-c1", "::1")
        self.assertRegex(out, r"inet_pton\+0x0(.|\n)*getaddrinfo(.|\n)* 0 lost, 0 cut stacks")

    def test_the_plugin_and_the_manifest_are_of_this_release(self):
        self.assertIn("Usage: kubectl pmud", self.use("kubectl-pmud", "--help"))
        version = self.use("kubectl-pmud", "--version").split()[1]
        manifest = (self.prefix / "share/pmud/kubernetes/pmud.yaml").read_text()
        self.assertIn(f"image: localhost/pmud:{version}\n", manifest)

    def test_the_unit_names_a_sound_config_that_a_second_install_keeps(self):
        config = self.prefix / "etc/pmud/pmud.toml"
        self.assertIn(f"={self.prefix}/bin/pmud --allow-group pmud --config {config}\n",
                      (self.prefix / "lib/systemd/system/pmud.service").read_text())
        self.use("sed", "-i", r"s/^#\([^ ]\)/\1/", config)
        self.install()
        self.assertIn("1 standing probe, and metrics", self.use("pmud", "--check-config", config))

    def test_man_pages_have_every_option(self):
        for words in (["pmud"], ["pmuclient"], ["pmuclient", "record"], ["pmuclient", "stop"]):
            shown = subprocess.run(["man", "--warnings", "--nh", "-".join(words)], text=True,
                                   capture_output=True, env=self.environment | {"MANWIDTH": "200"})
            self.assertEqual(shown.stderr, "")
            flags = [word for word in self.use(*words, "--help").replace(",", " ").split()
                     if word.startswith("--")]
            self.assertEqual([flag for flag in flags if flag not in shown.stdout], [])

    def completed(self, shell, setup, typed):
        """Presses tab in a real shell, and then has it print the line."""
        terminal, far = pty.openpty()
        self.addCleanup(os.close, terminal)
        with subprocess.Popen(["setsid", "-c", *shlex.split(shell)], stdin=far, stdout=far,
                              stderr=far, env=self.environment, cwd=self.folder) as process:
            os.close(far)
            try:
                seen = b""
                for keys, end in ((f"{setup}; PS1=$((6*7))%%\n", b"42%"),
                                  (f"{typed}\t\x01echo $((6*9))=\x05 $((7*9))\n", b" 63\r\n")):
                    os.write(terminal, keys.encode())
                    while end not in seen:
                        self.assertTrue(select.select([terminal], [], [], PATIENCE)[0], seen)
                        seen += os.read(terminal, 4096)
            finally:
                process.kill()
        return seen.decode().rpartition("54=")[2].partition(" 63")[0]

    def test_shells_complete_commands_options_and_functions(self):
        share = self.prefix / "share"
        shells = {"bash --norc": f"for f in {share}/bash-completion/*/*; do . $f; done",
                  "zsh -f": f"bindkey -e; fpath+=({share}/zsh/*); autoload compinit; compinit -u"}
        for shell, setup in shells.items():
            for typed, rest in (("pmuclient sess", "ions"), ("pmuclient stat --slower", "-than"),
                                ("pmuclient replay x --format fla", "megraph"),
                                ("pmuclient probe libc:inet_pto", "n"),
                                ("pmuclient replay pref", "ix"), ("pmud --allow", "-group")):
                with self.subTest(shell=shell, typed=typed):
                    self.assertEqual(self.completed(shell, setup, typed).rstrip("/"), typed + rest)
