"""The flame graph's page, in Chromium."""

import json
import shutil
import unittest

from rig import PROGRAMS, Case, run
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

HOSTILE = "<!--<script><img src=//127.0.0.1/a onerror=alert(1)>&amp;"


class Page(Case):
    def open(self, path):
        self.page = self.browser()
        self.page.get_log("performance")
        self.page.get(path.as_uri())
        self.path = path

    def tearDown(self):
        self.assertEqual(self.page.get_log("browser"), [])
        events = [json.loads(entry["message"])["message"]
                  for entry in self.page.get_log("performance")]
        urls = {event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"}
        self.assertEqual({url for url in urls if not url.startswith(("data:", "chrome:"))},
                         {self.path.as_uri()})

    def all(self, selector):
        return self.page.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.all(selector)[0].text.replace("\xa0", " ")

    def frames(self, name):
        return [frame for frame in self.all(".frame") if frame.text == name]

    def share(self, name):
        whole = self.all("#graph")[0].rect["width"]
        return sum(frame.rect["width"] for frame in self.frames(name)) / whole

    def press(self, label):
        next(button for button in self.all("button") if button.text == label).click()

    def tip(self, frame):
        ActionChains(self.page).move_to_element(frame).perform()
        return self.text("#tip")

    def record_puppet(self, name, orders):
        (self.folder / "orders").write_text(orders)
        puppet = PROGRAMS / "puppet"
        self.client("record", f"{puppet}:[fg]", "-o", name, "--",
                    "sh", "-c", f"exec {puppet} <orders")

    def test_shows_markup_in_names_as_text(self):
        program = shutil.copy(PROGRAMS / "chain", self.folder / "<b>")
        run("objcopy", "--redefine-sym", "c=</script>", program)
        self.record("trace", program, "</script>", ["-r", "-a", "s=arg0:u64"], ["3", "0", HOSTILE])
        self.open(self.replay("trace", "flamegraph", "page.html", "--by", "comm"))
        self.assertIn("</script>\n<b>\ncalls 3 100.0%", self.tip(self.frames("</script>")[0]))
        self.assertEqual(len(self.frames("<b>")), 1)
        self.assertTrue(self.text("h1").endswith("<b>:</script>"))
        self.assertIn(HOSTILE[:20], self.page.execute_script("return data.runs[0].facts[0]"))
        self.assertIn("</script>", self.text(".card h3"))
        self.assertIn("</script> s=", self.text("#slowest summary"))
        self.assertEqual((len(self.all("script")), self.all("img")), (2, []))

    def test_zooms_searches_and_inverts(self):
        self.record_puppet("trace", "f 30\ng 10\n")
        self.open(self.replay("trace", "flamegraph", "page.html"))
        self.assertAlmostEqual(self.share("f"), 0.75, 2)
        self.assertFalse(self.all("#latency")[0].is_displayed())

        self.frames("g")[0].click()
        self.assertEqual(self.frames("f"), [])
        self.assertAlmostEqual(self.share("g"), 1, 2)
        ActionChains(self.page).send_keys(Keys.ESCAPE).perform()
        self.assertAlmostEqual(self.share("g"), 0.25, 2)

        ActionChains(self.page).send_keys("/", "/^g$/").perform()
        self.assertEqual([frame.text for frame in self.all(".match")], ["g"])
        self.assertEqual(self.text("#matched"), "25.0% matches")

        self.assertGreater(self.frames("f")[0].rect["y"], self.frames("main")[0].rect["y"])
        self.press("probes first")
        self.assertLess(self.frames("f")[0].rect["y"], self.frames("main")[0].rect["y"])
        self.assertAlmostEqual(self.share("f"), 0.75, 2)

    def test_weighs_by_time_and_shows_latencies(self):
        calls = PROGRAMS / "calls"
        self.client("probe", f"{calls}:naps", "-r", "-a", "why=arg1:str", "--by", "why", "--format",
                    "flamegraph", "-o", "page.html", "--", calls, "nap", "18")
        self.open(self.folder / "page.html")
        self.assertAlmostEqual(self.share('"quick"'), 0.9, 2)
        self.assertEqual([button.text for button in self.all("#weights button")],
                         ["calls", "time", "task-clock", "page-faults"]
                         if "no PMU" in self.text("#runs") else
                         ["calls", "time", "cycles", "instructions"])
        self.press("time")
        self.assertGreater(self.share('"slowest"'), self.share('"slow"'))
        self.assertGreater(self.share('"slow"'), self.share('"quick"'))

        counts = [int(bucket.get_attribute("title").split(": ")[1])
                  for bucket in self.all(".bucket")]
        self.assertEqual(sum(counts), 20)
        slowest = self.all("#slowest details")
        self.assertEqual(len(slowest), 10)
        self.assertIn('why="slowest"', slowest[0].text)
        slowest[0].click()
        self.assertIn("from main", slowest[0].text)

    def test_a_diff_shows_what_grew_and_what_is_gone(self):
        self.record_puppet("before", "f 10\ng 10\n")
        self.record_puppet("after", "f 20\n")
        self.client("diff", "before", "after", "--format", "flamegraph", "-o", "page.html")
        self.open(self.folder / "page.html")
        for name, grew, change in ("f", True, "10 → 20 +100.0%"), ("g", False, "10 → 0 -100.0%"):
            frame = self.frames(name)[0]
            red, _, blue, _ = frame.value_of_css_property("background-color")[5:].split(",")
            self.assertEqual(int(red) > int(blue), grew)
            self.assertIn(change, self.tip(frame))
        self.press("after")
        self.assertEqual(self.frames("g"), [])

    def test_an_empty_trace_says_so(self):
        self.record_puppet("trace", "")
        self.open(self.replay("trace", "flamegraph", "page.html"))
        self.assertIn("nothing to draw", self.text("#hint"))


if __name__ == "__main__":
    unittest.main()
