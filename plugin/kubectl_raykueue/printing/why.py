"""The answer of `why`, as data and as text."""

from collections.abc import Sequence

from kubectl_raykueue.printing.terminal import Styled, say, say_wrapped
from kubectl_raykueue.printing.work import STATE_STYLES, row_item
from raykueue.analysis.preemption import Risk
from raykueue.analysis.why import Why
from raykueue.objects import Obj
from raykueue.quantity import format_amount, readable_amount
from raykueue.scheduler.forecast import Victim
from raykueue.text import listed

_MOST_NAMED = 8


def why_item(answer: Why, command: str | None) -> Obj:
    row, found = answer.diagnosis, answer.diagnosis.explanation
    shortfall = found and found.shortfall
    resource = shortfall.resource if shortfall else ""
    return row_item(row) | {
        "message": answer.message,
        "next": command,
        "blockedBy": found and found.blocked_by,
        "preemptedBy": answer.preemptor and answer.preemptor.name,
        "shortfall": shortfall
        and {
            key: format_amount(resource, value) if isinstance(value, int) else value
            for key, value in shortfall._asdict().items()
        },
        "holders": [
            each.owner._asdict()
            | {"clusterQueue": each.admitting_queue, "amount": format_amount(resource, amount)}
            for each, amount in answer.holders
        ],
        "ahead": [each._asdict() for each in answer.ahead],
        "kueueMessage": (row.work.waiting and row.work.waiting.message) or None,
        "notes": answer.notes,
        "byFlavor": [
            {"flavor": each.flavor, "cause": each.cause, "message": text}
            for each, text in answer.by_flavor
        ],
        "mustEnd": [each._asdict() for each in answer.must_end],
        "preempts": victim_items(answer.victims),
        "cannotPreempt": answer.cannot_preempt,
        "risk": answer.risk and _risk_item(answer.risk),
    }


def victim_items(victims: Sequence[Victim]) -> list[Obj]:
    return [each.workload.owner._asdict() | {"reason": each.reason} for each in victims]


def _risk_item(risk: Risk) -> Obj:
    return {
        "borrowed": [
            {"flavor": flavor, "name": name, "quantity": format_amount(name, amount)}
            for (flavor, name), amount in risk.borrowed.items()
        ],
        "reclaimableBy": [each.name for each in risk.reclaimers],
        "threatenedBy": [each.owner._asdict() for each in risk.threats],
    }


def print_why(answer: Why, command: str | None) -> None:
    work, cause = answer.diagnosis.work, answer.diagnosis.cause
    state = Styled(work.state, STATE_STYLES.get(work.state, ""))
    say(f"{work.identity} is ", state, Styled(f": {cause}" if cause else "", "bold"))
    say()
    say_wrapped("", answer.message)
    if details := [(title, text) for title, text in _details(answer) if text]:
        say()
    for title, text in details:
        say_wrapped(f"{title + ':':<14}", text)
    if command:
        # Never wrapped, so that it can be pasted.
        say(f"{'Next:':<14}", Styled(command, "bold"))


def _details(answer: Why) -> list[tuple[str, str | None]]:
    row = answer.diagnosis
    work, found = row.work, row.explanation
    resource = found.shortfall.resource if found and found.shortfall else ""
    queue = work.queue and " -> ".join(filter(None, [work.queue, row.cluster_queue]))
    held = (
        f"{each.owner} ({readable_amount(resource, amount)})" for each, amount in answer.holders
    )
    preempted = str(answer.preemptor or "")
    if not preempted and work.workload and work.workload.preemptor_uids and work.workload.eviction:
        preempted = f"work that is gone or hidden. {work.workload.eviction.message}"
    ending = listed(map(str, answer.must_end), _MOST_NAMED)
    said = work.waiting.message if work.waiting else ""
    return [
        ("Queue", queue + (f", position {row.position}" if row.position else "")),
        *(
            ("Flavor", f"{each.flavor}: {text}")
            for each, text in answer.by_flavor
            if answer.by_flavor[1:]
        ),
        ("Held by", listed(held, _MOST_NAMED)),
        ("Must end", ending and f"{ending}, or other work that frees as much"),
        ("Preemption", answer.cannot_preempt),
        ("Ahead", listed(map(str, answer.ahead), _MOST_NAMED)),
        ("Preempted by", preempted),
        ("Kueue says", "" if said in answer.message else said),
        *(("Note", note) for note in answer.notes),
        ("Verdict", found and found.verdict),
    ]
