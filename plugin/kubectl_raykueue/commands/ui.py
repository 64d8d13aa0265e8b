"""`ui` serves the pages on loopback, until it is stopped."""

import gc
import threading
import webbrowser
from dataclasses import dataclass
from datetime import timedelta

from kubectl_raykueue import progress
from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.printing.terminal import notify, say
from kubectl_raykueue.web.app import make_app
from kubectl_raykueue.web.board import Board
from kubectl_raykueue.web.gate import Gate
from kubectl_raykueue.web.server import listen, serve


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    port: int
    no_browser: bool
    stuck_after: timedelta


def run(options: Options) -> int:
    board = Board(options, options.stuck_after)
    progress.stop()
    # A cluster is millions of objects, which the usual pace would go through again and again.
    gc.set_threshold(100_000)
    gc.enable()
    with listen(options.port) as listener:
        gate = Gate(listener.getsockname()[1])
        board.start()
        say(gate.address())
        notify(["Open that address to see the pages. Ctrl-C stops them."], "")
        if not options.no_browser:
            # Other users can read a browser's arguments, so it gets an address that works once.
            address = gate.address_for_one_use()
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        serve(make_app(board, gate), listener)
    return 0
