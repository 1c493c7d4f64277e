"""Opens a page in Chromium, and reads it as a user would."""

import json

from rig import PATIENCE, PROGRAMS, Case, start_browser
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait


class PageCase(Case):
    """Each test also proves that the page logs no error and makes no request."""

    @classmethod
    def setUpClass(cls):
        cls.page = start_browser()
        cls.addClassCleanup(cls.page.quit)

    def open(self, path, fragment=""):
        self.page.get("about:blank")
        self.page.get_log("performance")
        self.page.get(path.as_uri() + fragment)
        self.path = path

    def tearDown(self):
        self.assertEqual(self.page.get_log("browser"), [])
        events = [json.loads(entry["message"])["message"]
                  for entry in self.page.get_log("performance")]
        urls = {event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"}
        self.assertEqual({url for url in urls if not url.startswith(("data:", "chrome:"))},
                         {self.path.as_uri()})

    def be_a_phone(self):
        self.page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": 375, "height": 667, "deviceScaleFactor": 2, "mobile": True})
        self.page.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
        self.addCleanup(self.page.execute_cdp_cmd, "Emulation.clearDeviceMetricsOverride", {})
        self.addCleanup(self.page.execute_cdp_cmd, "Emulation.setTouchEmulationEnabled",
                        {"enabled": False})

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.addCleanup(self.page.execute_cdp_cmd, "Emulation.setEmulatedMedia", {"features": []})

    def wait_until(self, condition):
        WebDriverWait(self.page, PATIENCE, poll_frequency=0.02).until(lambda _: condition())

    def script(self, source, *arguments):
        return self.page.execute_script(source, *arguments)

    def all(self, selector):
        return self.page.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.all(selector)[0].text.replace("\xa0", " ")

    def frames(self, name):
        return self.script("return [...document.querySelectorAll('.frame')]"
                           ".filter((frame) => frame.textContent === arguments[0])", name)

    def share(self, name):
        return self.script("""
            const width = (element) => element.getBoundingClientRect().width;
            const frames = [...document.querySelectorAll('.frame')];
            return frames.filter((frame) => frame.textContent === arguments[0])
              .reduce((sum, frame) => sum + width(frame), 0) / width(frames[0])""", name)

    def table(self):
        """The exact figures of each row, in order, by their headings."""
        headings, rows = self.script("""
            const [head, ...rows] = document.getElementById('table').rows;
            const cells = (row) =>
              [...row.cells].map((cell) => cell.dataset.value ?? cell.textContent);
            return [cells(head), rows.map(cells)]""")
        return {name: {heading: int(cell) if cell != "?" else None
                       for heading, cell in zip(headings[1:], cells)} for name, *cells in rows}

    def press(self, label):
        self.page.find_element(By.XPATH, f"//button[text()='{label}']").click()

    def keys(self, *keys):
        ActionChains(self.page).send_keys(*keys).perform()

    def shifted_keys(self, *keys):
        ActionChains(self.page).key_down(Keys.SHIFT).send_keys(*keys).key_up(Keys.SHIFT).perform()

    def tab_to(self, selector):
        for _ in range(40):
            self.keys(Keys.TAB)
            if self.script("return document.activeElement.matches(arguments[0])", selector):
                return
        self.fail(f"Tab never reaches {selector}")

    def focused(self):
        return self.page.switch_to.active_element.get_attribute("aria-label").split(",")[0]

    def tip(self, frame):
        ActionChains(self.page).move_to_element(frame).perform()
        return self.text("#tip")

    def tap(self, element):
        point = self.script("""
            arguments[0].scrollIntoView({ block: 'center' });
            const { x, y, width, height } = arguments[0].getBoundingClientRect();
            return { x: x + width / 2, y: y + height / 2 }""", element)
        for kind, points in ("touchStart", [point]), ("touchEnd", []):
            self.page.execute_cdp_cmd("Input.dispatchTouchEvent",
                                      {"type": kind, "touchPoints": points})

    def drag_over_map(self, start, end):
        """Each point is in fractions of the map, from its upper left corner."""
        heat = self.all("#heat")[0]
        size = heat.size

        def offset(point):
            return (round((point[0] - 0.5) * (size["width"] - 2)),
                    round((point[1] - 0.5) * (size["height"] - 2)))

        actions = ActionChains(self.page, duration=0)
        actions.move_to_element_with_offset(heat, *offset(start)).click_and_hold()
        actions.move_to_element_with_offset(heat, *offset(end)).release().perform()

    def record_puppet(self, name, orders, *options):
        (self.folder / "orders").write_text(orders)
        puppet = PROGRAMS / "puppet"
        self.client("record", f"{puppet}:[fg]", "-o", name, *options, "--",
                    "sh", "-c", f"exec {puppet} <orders")

    def naps_page(self, *options):
        """Of 18 quick calls, and then one of 400 ms and one of 600 ms."""
        self.record("naps", PROGRAMS / "calls", "naps", ["-r", "-a", "why=arg1:str"], ["nap", "18"])
        return self.replay("naps", "flamegraph", "page.html", *options)
