"""The start and the end of `kubectl raykueue`."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

import click

from kubectl_raykueue import progress
from kubectl_raykueue.cli.arguments import as_click_expects
from kubectl_raykueue.cli.definitions import cli
from raykueue.errors import RaykueueError

# As a shell reports SIGINT and SIGPIPE.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def run(arguments: Sequence[str]) -> int:
    try:
        with cli.make_context("kubectl raykueue", as_click_expects(cli, arguments)) as context:
            return int(cli.invoke(context) or 0)
    except click.exceptions.Exit as helped:
        return helped.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "kubectl raykueue"
        _complain(f"error: {error.format_message()}", f"See '{command} --help'.")
        return 2
    except RaykueueError as error:
        _complain(f"error: {error}")
        return 1


def _complain(*lines: str) -> None:
    # It brings YAML with it, which `--help` does without.
    from kubectl_raykueue.printing.terminal import notify

    notify(lines, prefix="")


def main() -> None:
    # Parsed JSON has no cycles, and looking for them takes longer than parsing does.
    gc.disable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # By way of an exit, at which `kubernetes` removes the keys that it wrote to files.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    stdout = sys.stdout  # noqa: TID251
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(errors="replace")
    try:
        progress.start()
        status = run(sys.argv[1:])
        stdout.flush()
    except BrokenPipeError:
        # Python flushes once more on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        status = _PIPE_CLOSED
    except KeyboardInterrupt:
        status = _INTERRUPTED
    finally:
        progress.stop()
    gc.freeze()
    sys.exit(status)
