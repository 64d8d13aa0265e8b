"""A migration as a unified diff."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from kubectl_raykueue.manifests.migration import Splice, spliced
from raykueue.text import printable

_CONTEXT = 3


def diff_lines(name: str, text: str, splices: Sequence[Splice]) -> Iterator[str]:
    """From the edits, as difflib's search takes quadratic time on manifests that look alike."""
    lines = _lines(text)
    starts = list(accumulate(map(len, lines), initial=0))
    # Runs of lines that change, each with its edits, and then runs that share a hunk.
    runs: list[tuple[int, int, list[Splice]]] = []
    for each in splices:
        first, last = bisect_right(starts, each.start) - 1, bisect_right(starts, each.end - 1)
        earlier = runs.pop() if runs and first < runs[-1][1] else (first, last, [])
        runs.append((earlier[0], max(last, earlier[1]), [*earlier[2], each]))
    hunks: list[list[tuple[int, int, list[Splice]]]] = []
    for run in runs:
        hunks += [] if hunks and run[0] - hunks[-1][-1][1] <= 2 * _CONTEXT else [[]]
        hunks[-1].append(run)
    yield from (f"--- {printable(name)}\n", f"+++ {printable(name)}\n")
    shift = 0
    for hunk in hunks:
        top, bottom = max(0, hunk[0][0] - _CONTEXT), min(len(lines), hunk[-1][1] + _CONTEXT)
        body, position = [], top
        for first, last, edits in hunk:
            moved = (
                Splice(it.start - starts[first], it.end - starts[first], it.text) for it in edits
            )
            body += [f" {line}" for line in lines[position:first]] + [
                f"-{line}" for line in lines[first:last]
            ]
            body += (f"+{line}" for line in _lines(spliced("".join(lines[first:last]), moved)))
            position = last
        body += (f" {line}" for line in lines[position:bottom])
        size = sum(not line.startswith("-") for line in body)
        yield f"@@ -{top + 1},{bottom - top} +{top + 1 + shift},{size} @@\n"
        yield from (
            it if it.endswith("\n") else f"{it}\n\\ No newline at end of file\n" for it in body
        )
        shift += size - (bottom - top)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
