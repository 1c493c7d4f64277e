"""What the tests of containers share: driving the program "puppet", and tracing it."""

import json
import subprocess

from rig import BUILD, PATIENCE, Case, eventually

CLIENT = BUILD / "bin/pmuclient"


def obey(puppet, line):
    """Returns once the puppet has done it."""
    before = puppet.out.read_text().count("done")
    puppet.stdin.write(line.encode() + b"\n")
    eventually(lambda: puppet.out.read_text().count("done") > before, puppet.err.read_text)


def lines_of(text, kind):
    return [line for line in map(json.loads, text.splitlines()) if line["type"] == kind]


class TracingCase(Case):
    def ready(self, *command):
        puppet = self.start(*command)
        eventually(lambda: "ready" in puppet.out.read_text(), puppet.err.read_text)
        return puppet

    def trace(self, *words):
        tracer = self.start(CLIENT, *words)
        tracer.says("attached")
        return tracer

    def finish(self, tracer):
        tracer.terminate()
        self.assertEqual(tracer.wait(PATIENCE), 0, tracer.err.read_text())
        return tracer.out.read_text()

    def counts(self, tracer):
        """Ends a stat in JSON. The keys of the result are the rows' keys, joined by slashes."""
        out = self.finish(tracer)
        self.assertEqual(lines_of(out, "summary")[0]["lost"], 0)
        return {"/".join(map(str, row["key"].values())): row["count"]
                for row in lines_of(out, "stat")}

    def refusal(self, *words):
        done = subprocess.run([CLIENT, *map(str, words)], capture_output=True, text=True,
                              timeout=PATIENCE)
        self.assertNotEqual(done.returncode, 0, done.stderr)
        return done.stderr
