"""The list of work, and that of the history. The search, filters and order are in the address."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from kubectl_raykueue.cli.sorting import SORT_KEYS
from kubectl_raykueue.printing.history import gaps_in_words, record_item
from kubectl_raykueue.web.starts import ask_for_starts, with_starts
from kubectl_raykueue.web.visit import Visit
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.history.records import DELETED
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj
from raykueue.kueue.pod_sets import gpus
from raykueue.kueue.workloads import ENDED, State

_ROWS_SHOWN = 50
_MOST_RECORDS = 2000
_HISTORY_EVERY = 5
_FILTERS: dict[str, Callable[[Diagnosis], str]] = {
    "namespace": lambda row: row.work.namespace,
    "queue": lambda row: row.cluster_queue or "",
    "kind": lambda row: row.work.kind,
    "owner": lambda row: row.work.submitter,
}
_ORDERS: dict[str, Callable[[Diagnosis], Any]] = SORT_KEYS | {
    "owner": lambda row: row.work.submitter or None,
    "start": lambda row: row.expected_start and row.expected_start.at,
    "left": lambda row: row.time_limit and row.time_limit.ends_at,
}


def show(visit: Visit) -> Obj:
    visit.view.state.require(resources.WORKLOADS, visit.board.scope)
    state = visit.choice("state", ["", *State])
    order = visit.choice("sort", ["", *_ORDERS, *(f"-{name}" for name in _ORDERS)])
    starts = ask_for_starts(visit)
    every = list(visit.view.rows.values())
    rows = every
    for name, value_of in _FILTERS.items():
        if wanted := visit.get(name):
            rows = [row for row in rows if value_of(row) == wanted]
    if words := visit.get("q").lower().split():
        rows = [row for row in rows if _has_all(_searched(row), words)]
    counts = Counter(row.work.state for row in rows)
    rows = with_starts((row for row in rows if state in ("", row.work.state)), starts)
    return {
        "rows": visit.paged(_sorted(visit, rows, order), _ROWS_SHOWN),
        "starts": starts,
        "counts": {each: counts[each] for each in State if counts[each] or each == state},
        "choices": {
            name: sorted({*map(value_of, every), visit.get(name)} - {""})
            for name, value_of in _FILTERS.items()
        },
    }


def show_history(visit: Visit) -> Obj:
    board = visit.board
    states = [*ENDED, State.DEACTIVATED, DELETED]
    state = visit.choice("state", ["", *states])
    answer = visit.later(
        ("records", state),
        lambda: board.source.history().records(board.scope, _MOST_RECORDS, states=state),
        _HISTORY_EVERY,
    )
    records, has_more, gaps = answer.value or ([], False, [])
    words = visit.get("q").lower().split()
    chosen = [
        record
        for record in records
        for texts in [(*record.identity, record.cluster_queue, record.submitted_by, record.cause)]
        if _has_all(texts, words)
    ]
    page = visit.paged(chosen, _ROWS_SHOWN)
    notices = [f"only the newest {len(records):,} jobs are searched; `history` has them all"]
    return {
        "answer": answer,
        "records": page,
        "items": list(map(record_item, page.items)),
        "states": states,
        "notices": [*(notices if has_more else ()), *gaps_in_words(gaps)],
    }


def _searched(row: Diagnosis) -> Sequence[str]:
    work = row.work
    return (
        *work.identity,
        work.state,
        work.queue,
        row.cluster_queue or "",
        work.submitter,
        row.cause or "",
    )


def _has_all(texts: Sequence[str], words: Sequence[str]) -> bool:
    text = " ".join(texts).lower()
    return all(word in text for word in words)


def _sorted(visit: Visit, rows: list[Diagnosis], order: str) -> list[Diagnosis]:
    """Rows with no value come last, whichever way the rest go."""
    if not order:
        return sorted(rows, key=_liveliest_first)
    name = order.removeprefix("-")
    value_of = _ORDERS[name]
    if name == "gpu":
        values = [gpus(row.requests or {}, visit.view.gpu_names) for row in rows]
    else:
        values = list(map(value_of, rows))
    pairs = list(zip(values, rows, strict=True))
    known = (pair for pair in pairs if pair[0] is not None)
    in_order = sorted(known, key=lambda pair: pair[0], reverse=name != order)
    return [row for _, row in in_order] + [row for value, row in pairs if value is None]


def _liveliest_first(row: Diagnosis) -> tuple[bool, bool, bool, int]:
    work = row.work
    return work.state in ENDED, not work.holds_quota, not row.position, row.position or 0
