"""Debian's Prometheus, with the config and the queries of examples/, over two daemons."""

import json
import socket
import urllib.parse
import urllib.request

from rig import PATIENCE, SOURCE, Case, eventually, run

CONFIG = """
[metrics]
listen = "127.0.0.1:0"
[[probe]]
name = "work"
spec = "{program}:f"
returns = true
events = ["page-faults"]
by = ["comm"]
"""


def get(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PATIENCE) as response:
        return response.read().decode()


class Fleet(Case):
    def host(self, name):
        program = self.copy("puppet", name)
        (self.folder / f"{name}.toml").write_text(CONFIG.format(program=program))
        daemon = self.daemon(f"{name}.sock", "--config", f"{name}.toml")
        daemon.says("attached to")
        return program, daemon, daemon.says(r"http://(\S+)/metrics")[1]

    def start_prometheus(self, targets):
        for name in ("prometheus.yml", "prometheus-rules.yml"):
            text = (SOURCE / "examples" / name).read_text()
            (self.folder / name).write_text(text.replace("15s", "1s"))
        (self.folder / "pmud-targets.json").write_text(json.dumps([{"targets": targets}]))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.start("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                   f"--web.listen-address={self.address}").says("Server is ready")

    def query(self, text):
        answer = get(f"http://{self.address}/api/v1/query?query={urllib.parse.quote(text)}")
        return [float(series["value"][1]) for series in json.loads(answer)["data"]["result"]]

    def settles(self, text, values):
        eventually(lambda: self.query(text) == values, lambda: f"{text}: {self.query(text)}")

    def test_a_query_sums_to_the_exact_number_of_calls(self):
        programs, daemons, targets = zip(self.host("east"), self.host("west"))
        self.start_prometheus(targets)
        self.settles("sum(up)", [2])
        for total in (123_456, 2 * 123_456):
            run(programs[0], input='f 100000\nname a"b\\c\nf 23000\n')
            run(programs[1], input="f 456\n")
            self.settles("sum(pmud_calls_total)", [total])
        self.settles("probe:pmud_calls:sum", [total])
        self.settles("sum(pmud_call_duration_seconds_count)", [total])
        self.settles("count(instance_probe:pmud_call_duration_seconds:p99 > 0)", [2])
        self.settles("count(probe_event:pmud_events_per_call:ratio < 1)", [1])
        self.assertEqual(self.query("ALERTS"), [])
        run("promtool", "check", "metrics", input=get(f"http://{targets[0]}/metrics"))
        for daemon in daemons:
            self.stop(daemon)
