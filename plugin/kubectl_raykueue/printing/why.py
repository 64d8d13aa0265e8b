"""The answer of `why`, as data and as text."""

from typing import NamedTuple

from kubectl_raykueue.diagnosis.company import Other
from kubectl_raykueue.diagnosis.rows import Row
from kubectl_raykueue.printing.terminal import Styled, say, say_wrapped
from kubectl_raykueue.printing.work import STATE_STYLES, row_item
from raykueue.objects import Obj, text_at
from raykueue.quantity import format_amount, readable_amount
from raykueue.text import listed

_MOST_NAMED = 8


class Explanation(NamedTuple):
    row: Row
    message: str
    next_step: str | None
    holders: list[Other]
    ahead: list[Other]
    preemptor: Other | None
    notes: list[str]


def explanation_item(explanation: Explanation) -> Obj:
    row = explanation.row
    shortfall = row.cause.shortfall if row.cause else None
    resource = shortfall.resource if shortfall else ""

    def identity(other: Other) -> Obj:
        return {"kind": other.kind, "namespace": other.namespace, "name": other.name}

    return row_item(row) | {
        "message": explanation.message,
        "next": explanation.next_step,
        "blockedBy": row.cause.blocked_by if row.cause else None,
        "preemptedBy": explanation.preemptor.name if explanation.preemptor else None,
        "shortfall": shortfall
        and {
            key: format_amount(resource, value) if isinstance(value, int) else value
            for key, value in shortfall._asdict().items()
        },
        "holders": [
            identity(each)
            | {"clusterQueue": each.cluster_queue, "amount": format_amount(resource, each.amount)}
            for each in explanation.holders
        ],
        "ahead": [identity(each) for each in explanation.ahead],
        "kueueMessage": (row.work.waiting and row.work.waiting.message) or None,
        "notes": explanation.notes,
    }


def print_explanation(explanation: Explanation) -> None:
    row = explanation.row
    work, cause = row.work, row.cause
    state = Styled(work.state, STATE_STYLES.get(work.state, ""))
    name = Styled(f": {cause.name}" if cause and cause.name else "", "bold")
    say(f"{work.kind} {work.namespace}/{work.name} is ", state, name)
    say()
    say_wrapped("", explanation.message)
    if details := [(title, text) for title, text in _details(explanation) if text]:
        say()
    for title, text in details:
        say_wrapped(f"{title + ':':<14}", text)
    if explanation.next_step:
        # Never wrapped, so that it can be pasted.
        say(f"{'Next:':<14}", Styled(explanation.next_step, "bold"))


def _details(explanation: Explanation) -> list[tuple[str, str | None]]:
    row = explanation.row
    work, cause = row.work, row.cause
    resource = cause.shortfall.resource if cause and cause.shortfall else ""
    queue = work.queue and " -> ".join(filter(None, [work.queue, row.cluster_queue]))
    held = (
        f"{_named(each)} ({readable_amount(resource, each.amount)})" for each in explanation.holders
    )
    preempted = None
    if explanation.preemptor:
        preempted = _named(explanation.preemptor)
    elif work.workload and work.workload.preemptor_uids:
        preempted = f"work that is gone or hidden. {text_at(work.workload.eviction, 'message')}"
    said = work.waiting.message if work.waiting else ""
    return [
        ("Queue", queue + (f", position {row.position}" if row.position else "")),
        ("Held by", listed(held, _MOST_NAMED)),
        ("Ahead", listed(map(_named, explanation.ahead), _MOST_NAMED)),
        ("Preempted by", preempted),
        ("Kueue says", "" if said in explanation.message else said),
        *(("Note", note) for note in explanation.notes),
        ("Verdict", cause.verdict if cause else None),
    ]


def _named(other: Other) -> str:
    return f"{other.kind} {other.namespace}/{other.name}"
