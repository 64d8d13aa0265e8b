"""The monitor's log, from a file or a pipe."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from kubectl_raykueue.formats.documents import STDIN, BrokenFile
from raykueue.client.monitor_log import BadLog, Log, read_log
from raykueue.watch.log_lines import lines_in, tells_of_a_run

_MIB = 2**20
# A year of 500,000 jobs is under half a GiB, and a log store's wrapping can make that 3 GiB.
LARGEST_LOG = 16 * 2**30
_LONGEST_LINE = 16 * _MIB


def pieces_of(file: str) -> Iterator[str]:
    """Yield a file's text, about a MiB at a time."""
    try:
        yield from webencodings.iter_decode(_blocks(file), webencodings.UTF8, "surrogateescape")[0]
    except OSError as error:
        raise BrokenFile(file, None, error.strerror or str(error)) from None
    except UnicodeDecodeError as error:
        raise BrokenFile(file, None, f"not valid {error.encoding}: {error.reason}") from None


def is_log(top: str) -> bool:
    return any(lines_in(line).lines or tells_of_a_run(line) for line in top.splitlines())


@contextmanager
def open_log(file: str, pieces: Iterable[str] | None = None) -> Iterator[Log]:
    """Read the log. Give its `pieces` if some of them have been read already."""
    try:
        with read_log(_lines(file, pieces or pieces_of(file))) as log:
            yield log
    except BadLog as error:
        raise BrokenFile(file, error.number, error.problem) from None


def _blocks(file: str) -> Iterator[bytes]:
    with sys.stdin.buffer if file == STDIN else Path(file).open("rb") as stream:
        for count, block in enumerate(iter(lambda: stream.read(_MIB), b"")):
            if count * _MIB >= LARGEST_LOG:
                raise BrokenFile(file, None, f"larger than the limit of {LARGEST_LOG // 2**30} GiB")
            yield block


def _lines(file: str, pieces: Iterable[str]) -> Iterator[str]:
    newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    for piece in pieces:
        *lines, rest = (rest + newlines.decode(piece)).split("\n")
        yield from lines
        if len(rest) > _LONGEST_LINE:
            problem = f"it has a line of over {_LONGEST_LINE // _MIB} MiB; save one object on each"
            raise BrokenFile(file, None, problem)
    yield rest
