"""`kubectl raykueue ui`, as a process."""

import re
from urllib.parse import urlsplit

from tests.support.sandbox.processes import SCRIPTS


class Ui:
    """`spawn` starts a process, as a control plane's does."""

    def __init__(self, spawn, *flags, program=SCRIPTS / "kubectl-raykueue"):
        self.process = spawn(program, "ui", "--no-browser", *flags)
        self.process.wait_until(lambda: "Ctrl-C" in self.process.log, "the page's address")
        self.address = re.search(r"^http://\S+", self.process.log, re.M)[0]
        parts = urlsplit(self.address)
        self.port, self._token = parts.port, parts.query

    def at(self, path):
        return f"http://127.0.0.1:{self.port}{path}{'&' if '?' in path else '?'}{self._token}"
