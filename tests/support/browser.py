"""A headless Firefox, with what the tests of the web page ask of it."""

import os

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from tests.support.sandbox.binaries import firefox
from tests.support.sandbox.processes import wait_for

_PREFERENCES = {
    # Firefox would call its maker. All but loopback, which no proxy gets, goes to a closed port.
    "network.proxy.type": 1,
    **{f"network.proxy.{scheme}": "127.0.0.1" for scheme in ("http", "ssl")},
    **{f"network.proxy.{scheme}_port": 1 for scheme in ("http", "ssl")},
    "network.proxy.failover_direct": False,
    "network.dns.disabled": True,
    "dom.events.testing.asyncClipboard": True,
    "fission.autostart": False,
}
_ROWS = """
const fieldOf = (it) => [it.dataset.field, it.textContent.trim()];
return [...document.querySelectorAll(arguments[0])].map((row) => [
  row.dataset.key,
  Object.fromEntries([...row.querySelectorAll("[data-field]")].map(fieldOf)),
]);
"""


class Browser(webdriver.Firefox):
    def __init__(self, *, is_dark=False, preferences=()):
        folder, options = firefox(), webdriver.FirefoxOptions()
        options.binary_location = str(folder / "bin/FirefoxApp/firefox")
        options.add_argument("-headless")
        options.enable_bidi = True
        scheme = {"layout.css.prefers-color-scheme.content-override": int(not is_dark)}
        for name, value in (_PREFERENCES | scheme | dict(preferences)).items():
            options.set_preference(name, value)
        own = {"LD_LIBRARY_PATH": str(folder / "lib"), "FONTCONFIG_PATH": str(folder / "etc/fonts")}
        service = webdriver.FirefoxService(str(folder / "bin/geckodriver"), env=os.environ | own)
        super().__init__(options, service)
        self.resize(1360, 900)

    def resize(self, width, height):
        """Set the size of the page itself, as no window is as narrow as a phone."""
        size = {"width": width, "height": height}
        self.browsing_context.set_viewport(context=self.current_window_handle, viewport=size)

    def open(self, address):
        self.get(address)
        self.settle()

    def settle(self, seconds=60):
        """Wait until no answer of the page is still being worked out."""
        wait_for(lambda: not self.texts("[aria-busy]"), "the page's answers", seconds)

    def one(self, selector):
        return wait_for(lambda: self.find_elements(By.CSS_SELECTOR, selector), selector, 20)[0]

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)"
        return [" ".join(text.split()) for text in self.execute_script(script, selector)]

    def text(self, selector="main"):
        return " ".join(self.texts(selector))

    def rows(self, selector="[data-rows] > *"):
        """Return the fields of each row, by its key and in the page's order."""
        return dict(self.execute_script(_ROWS, selector))

    def until_it_says(self, words, selector="main"):
        wait_for(lambda: words in self.text(selector), f"{words!r} in {selector}", 30)

    def point_at(self, element):
        ActionChains(self, duration=0).move_to_element(element).perform()

    def point_away(self):
        actions = ActionChains(self, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(1, 1)
        actions.perform()

    def press(self, *keys):
        ActionChains(self, duration=0).send_keys(*keys).perform()
