"""The monitor's log, from a file or a pipe."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kubectl_raykueue.formats.documents import STDIN, BrokenFile
from raykueue.client.monitor_log import BadLog, Log, lines_of, pieces_in, read_log
from raykueue.watch.log_lines import lines_in, tells_of_a_run


def pieces_of(file: str) -> Iterator[str]:
    """Yield a file's text, about a MiB at a time."""
    try:
        with sys.stdin.buffer if file == STDIN else Path(file).open("rb") as stream:
            yield from pieces_in(stream)
    except OSError as error:
        raise BrokenFile(file, None, error.strerror or str(error)) from None
    except BadLog as error:
        raise BrokenFile(file, None, error.problem) from None


def is_log(top: str) -> bool:
    return any(lines_in(line).lines or tells_of_a_run(line) for line in top.splitlines())


@contextmanager
def open_log(file: str, pieces: Iterable[str] | None = None) -> Iterator[Log]:
    """Read the log. Give its `pieces` if some of them have been read already."""
    try:
        with read_log(lines_of(pieces or pieces_of(file))) as log:
            yield log
    except BadLog as error:
        raise BrokenFile(file, error.number, error.problem) from None
