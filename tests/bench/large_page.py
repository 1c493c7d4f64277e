"""How fast the page of a million calls from 100,000 stacks opens, and answers, in Chromium."""

import os
import shutil
import time
from pathlib import Path
from statistics import median

from processes import Command, output_of, seconds_for, summary_of
from rig import Rig
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

CALLS = 1_000_000
STACKS = 100_000

# Each script ends once the browser has painted what came before.
WHEN_PAINTED = """
    const done = arguments[arguments.length - 1];
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - (window.began ?? 0))));
"""
# The clock starts as the button is released, or the key is pressed.
START_CLOCK = """
    for (const type of ['pointerup', 'keydown']) addEventListener(type, () => {
      const began = performance.now();
      window.took = new Promise((resolve) =>
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began))));
    }, true);
"""
READ_CLOCK = "window.took.then(arguments[0])"


def make_page(rig: Rig) -> tuple[Path, float]:
    """The page, and the seconds that it takes to write it."""
    recording = rig.scratch / "branches.pmud"
    page = rig.scratch / "branches.html"
    record: Command = [rig.client, "record", f"{rig.branches}:leaf", "-r", "--buffer", "1G"]
    output_of([*record, "-o", recording, "--", rig.branches, str(CALLS)])
    replay: Command = [rig.client, "replay", recording, "--format"]
    summary = summary_of(output_of([*replay, "json", "--by", "function"]))
    assert summary["samples"] == CALLS, summary
    assert len(output_of([*replay, "folded"]).splitlines()) == STACKS
    return page, seconds_for([*replay, "flamegraph", "--weight", "time", "-o", page])


def start_browser() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in "headless", "disable-gpu", "disable-background-networking", "window-size=1300,900":
        options.add_argument("--" + flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver")))


def drag(browser: webdriver.Chrome, *corners: tuple[float, float]) -> float:
    """Selects between two corners, in fractions of the map. Returns the milliseconds."""
    heat = browser.find_element("id", "heat")
    start, end = [(round((x - 0.5) * heat.size["width"]), round((y - 0.5) * heat.size["height"]))
                  for x, y in corners]
    actions = webdriver.ActionChains(browser, duration=0)
    actions.move_to_element_with_offset(heat, *start).click_and_hold()
    actions.move_to_element_with_offset(heat, *end).release().perform()
    took = float(browser.execute_async_script(READ_CLOCK))
    assert f" of {CALLS:,} calls" in browser.find_element("id", "selection").text
    return took


def click(browser: webdriver.Chrome, label: str) -> float:
    browser.find_element("xpath", f"//button[text()='{label}']").click()
    return float(browser.execute_async_script(READ_CLOCK))


def measure_once(browser: webdriver.Chrome, page: Path) -> dict[str, float]:
    browser.get("about:blank")
    browser.get(page.as_uri())
    times = {"open": float(browser.execute_async_script(WHEN_PAINTED))}
    browser.execute_script(START_CLOCK)
    time.sleep(0.5)  # As long as a user takes to reach for the map.
    times["select all calls, as the first selection"] = drag(browser, (0.002, 0.95), (0.998, 0.95))
    times["select a tenth of the time"] = drag(browser, (0.5, 0.95), (0.6, 0.95))
    times["select the slow calls"] = drag(browser, (0.01, 0.01), (0.99, 0.4))
    times["clear the selection"] = click(browser, "Clear selection")
    times["turn to \"probes first\""] = click(browser, "probes first")
    times["select half of the time there"] = drag(browser, (0.25, 0.95), (0.75, 0.95))
    return times


def report(rig: Rig, rounds: int) -> None:
    page, seconds = make_page(rig)
    browser = start_browser()
    try:
        runs = [measure_once(browser, page) for _ in range(min(rounds, 5))]
    finally:
        browser.quit()
    megabytes = page.stat().st_size / 1e6
    print(f"The page has {megabytes:.1f} MB, and is written in {seconds:.2f} s.\n")
    print("| step | median, ms | slowest, ms |\n|---|--:|--:|")
    for step in runs[0]:
        times = [run[step] for run in runs]
        print(f"| {step} | {median(times):.0f} | {max(times):.0f} |", flush=True)
    print()
