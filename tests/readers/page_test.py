"""The flame graph's page, in Chromium."""

import random
import re
import shlex
import shutil
import unittest
from collections import Counter
from urllib.parse import urlencode

from page_rig import PageCase
from rig import PROGRAMS, run
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

HOSTILE = "<!--<script><img src=//127.0.0.1/a onerror=alert(1)>&amp;"


def luminance(colour):
    """Of "rgb(1, 2, 3)", as WCAG defines it for contrasts."""
    channels = [int(number) / 255 for number in re.findall(r"\d+", colour)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


class Page(PageCase):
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
        self.all("#slowest summary")[0].click()
        self.assertIn("<b>:</script>", self.text("#slowest pre"))
        self.all("#table td button")[0].click()
        self.assertEqual([frame.text for frame in self.all(".match")], ["</script>"])
        self.drag_over_map((0, 1), (1, 1))
        self.assertEqual(self.table()["</script>"]["calls"], 3)
        self.open(self.path, "#" + urlencode({"search": HOSTILE, "sort": HOSTILE, "zoom": HOSTILE}))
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

    def test_says_why_a_call_was_slow(self):
        (self.folder / "orders").write_text("lock\nsleep\n")
        waits = PROGRAMS / "waits"
        self.client("record", f"{waits}:handle", "--why", "-o", "trace", "--",
                    "sh", "-c", f"exec {waits} <orders")
        self.open(self.replay("trace", "flamegraph", "page.html"))
        self.assertAlmostEqual(self.share("[lock]") + self.share("[sleep]"), 1, delta=0.5)
        row = self.table()["handle"]
        self.assertEqual(row["wall"], row["total time"])

        call = next(call for call in self.all("#slowest details") if "a lock" in call.text)
        self.assertRegex(call.text, 'waiting for a lock in flush_log, released by "checkpointer"')
        call.find_element(By.TAG_NAME, "summary").click()
        self.assertRegex(call.text, "(?s)flush_log.*in the kernel.*woken by checkpointer.*sync_all")

        # A selection has no wall time, and so falls back on the calls' own.
        self.script("scrollTo(0, 0)")
        self.drag_over_map((0, 1), (1, 1))
        self.assertRegex(self.text("#selection"), "^2 of 2 calls")
        self.assertEqual(self.frames("[lock]"), [])
        self.assertIn("waiting for a lock", self.text("#slowest"))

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

    def test_the_address_keeps_the_view_and_back_undoes_a_zoom(self):
        self.record_puppet("trace", "f 30\ng 10\n")
        self.open(self.replay("trace", "flamegraph", "page.html"))
        self.press("probes first")
        self.keys("/", "mai")
        self.frames("g")[0].click()

        def view():
            return self.text("#stacks nav"), self.text("#graph"), len(self.all(".match"))

        zoomed, address = view(), self.page.current_url
        self.assertEqual(self.share("f"), 0)
        self.page.back()
        self.wait_until(lambda: self.share("f") > 0.7)
        self.assertEqual(self.all("#search")[0].get_attribute("value"), "mai")
        self.page.forward()
        self.wait_until(lambda: self.share("f") == 0)
        self.page.refresh()
        self.assertEqual(view(), zoomed)
        self.open(self.path, address[address.index("#"):])
        self.assertEqual(view(), zoomed)

        self.open(self.path, "#weight=x&zoom=9.x&from=a&min=1e99&only=77&sort=-&start=5&end=1")
        self.assertAlmostEqual(self.share("f"), 0.75, 2)

    def test_the_keyboard_reaches_and_zooms_a_frame_too_narrow_to_draw(self):
        self.record_puppet("trace", "f 5000\ng 1\n", "-e", "none")
        self.open(self.replay("trace", "flamegraph", "page.html"))
        self.tab_to(".frame")
        self.assertEqual(self.focused(), "all")
        self.keys(Keys.DOWN * 12)
        self.assertEqual(self.focused(), "f")
        self.assertRegex(self.text("#details"), r"^f\npuppet\ncalls\s+5,000\s+100.0%")
        self.keys(Keys.RIGHT)
        self.assertEqual(self.focused(), "g")
        self.assertRegex(self.text("#details"), r"^g\npuppet\ncalls\s+1\s")
        self.keys(Keys.ENTER)
        self.assertAlmostEqual(self.share("g"), 1, 2)
        self.assertEqual(self.focused(), "g")
        self.keys(Keys.ESCAPE, Keys.LEFT)
        self.assertEqual(self.focused(), "f")
        self.tab_to("#table th:nth-child(2) button")
        self.keys(Keys.ENTER)
        self.assertEqual(list(self.table()), ["g", "f"])
        self.keys(Keys.ENTER)
        self.assertEqual(list(self.table()), ["f", "g"])

    def test_an_invalid_pattern_is_said_to_be(self):
        self.record_puppet("trace", "f 3\n")
        self.open(self.replay("trace", "flamegraph", "page.html"))
        self.keys("/", "/[/")
        self.assertRegex(self.text("#matched"), "^The pattern is invalid: .*class")
        self.keys(Keys.BACKSPACE, "f]/")
        self.assertEqual(self.text("#matched"), "100.0% matches")

    def test_works_on_a_phone(self):
        self.be_a_phone()
        self.open(self.naps_page())
        self.tap(self.frames("main")[0])
        self.wait_until(lambda: self.text("#details").startswith("main\ncalls\ncalls"))
        self.tap(self.all("#slowest summary")[-1])
        self.wait_until(lambda: "from _start" in self.text("#slowest details:last-child"))

        self.assertTrue(self.script("""
            scrollTo(0, document.body.scrollHeight);
            const stack = document.querySelector('#slowest details:last-child pre');
            const { left, right, bottom } = stack.getBoundingClientRect();
            const isOnTop = (x) => document.elementFromPoint(x, bottom - 3) === stack;
            return isOnTop(left + 3) && isOnTop(right - 3)"""))
        self.assertEqual(self.script("return document.documentElement.scrollWidth"), 375)
        sizes = self.script("""
            const shown = (selector) =>
              [...document.querySelectorAll(selector)].filter((one) => one.offsetParent);
            return {
              text: shown('body *').map((one) => parseFloat(getComputedStyle(one).fontSize)),
              controls: shown('button, input, select, summary').map((one) => one.offsetHeight),
              frames: shown('.frame').map((one) => one.offsetHeight) }""")
        self.assertGreaterEqual(min(sizes["text"]), 14)
        self.assertGreaterEqual(min(sizes["controls"]), 44)
        self.assertGreaterEqual(min(sizes["frames"]), 30)

    def test_text_is_legible_in_light_and_in_dark(self):
        self.open(self.naps_page())
        papers = []
        for scheme in "light", "dark":
            self.prefer(scheme)
            # The page draws its frames anew for the other colours, at a moment of its own.
            self.script("[...document.querySelectorAll('.frame')]"
                        ".find((frame) => frame.textContent === 'naps').click()")
            pairs = self.script("""
                const behind = (one) => {
                  const colour = getComputedStyle(one).backgroundColor;
                  return colour.startsWith('rgba') ? behind(one.parentElement) : colour;
                };
                const hasText = (one) => [...one.childNodes].some((node) => node.data?.trim());
                return [...document.querySelectorAll('body :not(:disabled)')]
                  .filter((one) => one.offsetParent && hasText(one))
                  .map((one) => [getComputedStyle(one).color, behind(one), one.textContent])""")
            self.assertGreater(len(pairs), 50)
            for ink, paper, text in pairs:
                darker, lighter = sorted([luminance(ink), luminance(paper)])
                self.assertGreaterEqual((lighter + 0.05) / (darker + 0.05), 4.5, (scheme, text))
            papers.append(luminance(pairs[0][1]))
        self.assertGreater(papers[0], 0.9)
        self.assertLess(papers[1], 0.1)


class Selections(PageCase):
    """The heat map, and what a selection in it does to the rest."""

    def assert_equals_replay(self, recording):
        options = shlex.split("".join(code.text for code in self.all("#selection code")))
        *rows, _ = self.objects("replay", recording, "--by", "function", *options)
        folded = self.client("replay", recording, "--format", "folded", "--weight", "time",
                             *options)
        own_times = Counter()
        for stack, weight in (line.rsplit(" ", 1) for line in folded.splitlines()):
            own_times[stack.split(";")[-1]] += int(weight)

        table = self.table()
        self.assertEqual(set(table), {row["function"] for row in rows})
        for row in rows:
            figures = table[row["function"]]
            durations = row["duration_ns"]
            durations["total time"] = durations.pop("total")
            # Each of a function's few stacks may be rounded in another way.
            self.assertAlmostEqual(figures.pop("own time"), own_times[row["function"]], delta=4)
            self.assertEqual(figures,
                             {"calls": row["count"], **durations, **row.get("counters", {})})
        return sum(row["count"] for row in rows)

    def test_figures_are_those_of_stat(self):
        """These functions call each other, and `work` reaches `finish` by a tail jump."""
        viewed = PROGRAMS / "viewed"
        names = "round_of_work", "left", "right", "work", "finish", "leaf"
        self.client("record", *(f"{viewed}:{name}" for name in names), "-r", "-e", "page-faults",
                    "-o", "trace", "-n", "6000", "--", "sh", "-c",
                    f"seq 400 >lines; exec {viewed} wait <lines")
        self.open(self.replay("trace", "flamegraph", "page.html"))
        self.assertEqual(self.assert_equals_replay("trace"), 6000)

        self.drag_over_map((0, 1), (1, 1))
        self.assertEqual(self.assert_equals_replay("trace"), 6000)
        chance = random.Random(1)
        for _ in range(4):
            self.drag_over_map((0, chance.uniform(0.5, 0.8)), (1, chance.uniform(0, 0.5)))
            self.assert_equals_replay("trace")
        self.drag_over_map((0, 0.8), (1, 0.6))
        self.assertTrue(0 < self.assert_equals_replay("trace") < 6000)
        self.press("Clear selection")
        Select(self.all("#only")[0]).select_by_visible_text("finish")
        self.assertTrue(0 < self.assert_equals_replay("trace") < 6000)

    def test_filter_the_stacks_the_table_and_the_slowest_calls(self):
        self.open(self.naps_page("--by", "why"))
        self.assertAlmostEqual(self.share('"quick"'), 0.9, 2)
        self.tab_to("#heat")
        self.keys(Keys.UP * 60)
        self.shifted_keys(Keys.END, Keys.DOWN * 4)
        self.assertTrue(self.text("#selection").startswith("2 of 20 calls"))
        self.assertEqual(self.assert_equals_replay("naps"), 2)
        self.assertEqual((self.share('"quick"'), round(self.share('"slow"'), 2)), (0, 0.5))
        self.assertEqual([re.search('why="(.*)"', call.text)[1]
                          for call in self.all("#slowest summary")], ["slowest", "slow"])
        self.page.refresh()
        self.assertEqual(self.table()["naps"]["calls"], 2)
        self.page.back()
        self.wait_until(lambda: self.table()["naps"]["calls"] == 20)

        # The slowest call begins 400 ms after the one before it, and lasts until the end.
        start = self.objects("replay", "naps", "--info")[0]["start_time_ns"]
        began = self.objects("replay", "naps")[19]["time_ns"] - start
        self.open(self.path, f"#from={began}&to={began + 1}")
        self.assertEqual(self.assert_equals_replay("naps"), 1)
        self.assertAlmostEqual(self.share('"slowest"'), 1, 2)

    def test_the_table_of_all_functions_has_own_and_total_time(self):
        self.open(self.naps_page("--weight", "time", "--time-of-day"))
        total = self.table()["naps"]["total time"]
        self.press("all on the stacks")
        self.assertEqual(self.table()["main"], {"total time": total, "share": total, "own time": 0})
        self.press("own time")
        self.assertEqual(next(iter(self.table())), "naps")
        slowest = self.client("replay", "naps", "-t", "--if", 'why == "slowest"').split()[0]
        self.assertIn(f"at {slowest}", self.text("#slowest summary"))

    def test_work_on_what_the_kernel_has_added_up(self):
        calls = PROGRAMS / "calls"
        self.client("stat", f"{calls}:naps", "-r", "--format", "flamegraph", "-o", "page.html",
                    "--", calls, "nap", "5000")
        self.open(self.folder / "page.html")
        self.assertIn("every 100 ms", self.text("#cell"))
        whole = self.table()
        self.assertEqual(whole["naps"]["calls"], 5002)
        self.drag_over_map((0, 1), (1, 1))
        self.assertTrue(self.text("#selection").startswith("5,002 of 5,002 calls"))
        self.assertEqual(self.table(), whole)


if __name__ == "__main__":
    unittest.main()
