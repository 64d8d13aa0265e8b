"""A migration as a unified diff."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from kubectl_raykueue.manifests.migration import Splice, spliced
from raykueue.text import printable

_CONTEXT = 3


class _Run(NamedTuple):
    """Lines that change together. `end` is the first line after them."""

    start: int
    end: int
    splices: list[Splice]


def diff_lines(name: str, text: str, splices: Sequence[Splice]) -> Iterator[str]:
    # It works from the edits, as difflib takes quadratic time on manifests that look alike.
    lines = _lines(text)
    offsets = list(accumulate(map(len, lines), initial=0))
    yield f"--- {printable(name)}\n"
    yield f"+++ {printable(name)}\n"
    lines_gained = 0
    for hunk in _hunks(_runs(offsets, splices)):
        top = max(0, hunk[0].start - _CONTEXT)
        bottom = min(len(lines), hunk[-1].end + _CONTEXT)
        body, position = [], top
        for run in hunk:
            old, offset = lines[run.start : run.end], offsets[run.start]
            edits = (Splice(start - offset, end - offset, new) for start, end, new in run.splices)
            body += [f" {line}" for line in lines[position : run.start]]
            body += [f"-{line}" for line in old]
            body += [f"+{line}" for line in _lines(spliced("".join(old), edits))]
            position = run.end
        body += [f" {line}" for line in lines[position:bottom]]
        size = sum(not line.startswith("-") for line in body)
        yield f"@@ -{top + 1},{bottom - top} +{top + 1 + lines_gained},{size} @@\n"
        for line in body:
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        lines_gained += size - (bottom - top)


def _runs(line_offsets: Sequence[int], splices: Sequence[Splice]) -> list[_Run]:
    runs: list[_Run] = []
    for splice in splices:
        start = bisect_right(line_offsets, splice.start) - 1
        end = bisect_right(line_offsets, splice.end - 1)
        if runs and start < runs[-1].end:
            last = runs.pop()
            runs.append(_Run(last.start, max(end, last.end), [*last.splices, splice]))
        else:
            runs.append(_Run(start, end, [splice]))
    return runs


def _hunks(runs: Sequence[_Run]) -> list[list[_Run]]:
    # Runs share a hunk where their context would meet.
    hunks: list[list[_Run]] = []
    for run in runs:
        if hunks and run.start - hunks[-1][-1].end <= 2 * _CONTEXT:
            hunks[-1].append(run)
        else:
            hunks.append([run])
    return hunks


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
