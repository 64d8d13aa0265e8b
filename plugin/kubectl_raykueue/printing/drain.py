"""The answer of `simulate --drain`, as data and as text."""

from collections.abc import Iterator
from datetime import datetime

from kubectl_raykueue.printing.terminal import print_table, say, say_wrapped
from raykueue.causes import Cause
from raykueue.k8s.objects import Obj
from raykueue.kueue.workloads import State
from raykueue.text import age, counted, listed, timestamp
from raykueue.views.drain import Drain, Elsewhere, Stopped

_FATES = {
    Elsewhere.NO_ROOM: "No other node has room for the pods of {}, unless an autoscaler adds one.",
    Elsewhere.PINNED: (
        "The pods of {} may run only on the node that they are on. Where Kueue chose it by "
        "topology, it chooses another once the Workload is switched off and on."
    ),
    Elsewhere.REQUEUED: "Kueue cannot move the pods of {}, so it evicts and queues it again.",
    Elsewhere.NOT_REMADE: "Nothing makes the plain pods of {} a second time.",
    Elsewhere.FAILS: "Evicted pods count against the backoffLimit of {}, which fails for good.",
}
_LIMITS = (
    "The hours are what the pods have used so far, and work that saves checkpoints loses less. "
    "Pods with no queue and no GPU are left out. Volumes, pod affinities and disruption budgets "
    "are not looked at."
)


def drain_data(drain: Drain) -> Obj:
    return {
        "items": list(map(_item, drain.stopped)),
        "events": [],
        "queues": [],
        "settled": True,
        "loop": [],
        "notes": [*_fates(drain), _LIMITS],
        "drain": {
            "nodes": drain.nodes,
            "lostGpuHours": round(sum(work.lost_gpu_hours for work in drain.stopped), 6),
            "emptyBy": timestamp(drain.empty_by),
        },
    }


def print_drain(drain: Drain, now: datetime) -> None:
    nodes = listed(drain.nodes)
    if not drain.stopped:
        say(f"No queued work and no pod with a GPU is on {nodes}.")
        return
    print_table(
        [
            {
                "NAMESPACE": work.occupant.owner.namespace,
                "KIND": work.occupant.owner.kind,
                "NAME": work.occupant.owner.name,
                "PODS STOPPED": str(len(work.pods))
                + (", with its head" if work.loses_its_head else ""),
                "LOST GPU-HOURS": _range(work.lost_gpu_hours, work.most_lost_gpu_hours),
                "ELSEWHERE": work.elsewhere,
                "TIME-LEFT": age(now, work.ends_by) if work.ends_by else "-",
            }
            for work in drain.stopped
        ],
        with_headers=True,
    )
    say()
    lost = sum(work.lost_gpu_hours for work in drain.stopped)
    most = sum(work.most_lost_gpu_hours for work in drain.stopped)
    cost = f"stops {counted(len(drain.stopped), 'job')}, and loses {_range(lost, most)} GPU-hours"
    say_wrapped("", f"Draining {nodes} now {cost}. {_if_left(drain)}")
    for note in (*_fates(drain), _LIMITS):
        say_wrapped("* ", note)


def _item(work: Stopped) -> Obj:
    before = State.ADMITTED if work.occupant.is_queued else State.UNMANAGED
    after, cause = {
        Elsewhere.YES: (before, None),
        Elsewhere.REQUEUED: (State.QUEUED, None),
        Elsewhere.NOT_REMADE: (State.FAILED, Cause.POD_EVICTED),
        Elsewhere.FAILS: (State.FAILED, Cause.POD_EVICTED),
    }.get(work.elsewhere, (before, Cause.PODS_UNSCHEDULABLE))
    return work.occupant.owner._asdict() | {
        "clusterQueue": work.cluster_queue or None,
        "before": before,
        "after": after,
        "waited": None,
        "evictions": 1,
        "cause": cause,
        "pods": [pod.name for pod in work.pods],
        "losesItsHead": work.loses_its_head,
        "lostGpuHours": round(work.lost_gpu_hours, 6),
        "mostLostGpuHours": round(work.most_lost_gpu_hours, 6),
        "elsewhere": work.elsewhere,
        "endsBy": timestamp(work.ends_by),
    }


def _fates(drain: Drain) -> Iterator[str]:
    if beheaded := [str(work.occupant.owner) for work in drain.stopped if work.loses_its_head]:
        yield (
            f"All that runs in Ray is lost with the head of {listed(beheaded)}. A job then begins "
            "again from the start, or fails."
        )
    for fate, words in _FATES.items():
        if names := [str(work.occupant.owner) for work in drain.stopped if work.elsewhere == fate]:
            yield words.format(listed(names))


def _if_left(drain: Drain) -> str:
    if drain.empty_by:
        return f"If you only cordon, all of it has ended by {timestamp(drain.empty_by)}."
    endless = listed(str(work.occupant.owner) for work in drain.stopped if not work.ends_by)
    return f"Waiting may never empty it, as there is no time limit on {endless}."


def _range(least: float, most: float) -> str:
    return " to ".join(dict.fromkeys(f"{hours:.2f}" for hours in (least, most)))
