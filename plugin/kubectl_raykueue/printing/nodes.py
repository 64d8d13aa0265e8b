"""The answer of `nodes`, as data and as text."""

from collections.abc import Mapping, Sequence

from kubectl_raykueue.printing.terminal import Styled, Text, print_table, say
from raykueue.diagnosis.node_room import Occupant
from raykueue.k8s.objects import Obj
from raykueue.k8s.quantities import format_amounts, readable_amount
from raykueue.kueue.pod_sets import gpus
from raykueue.text import listed, timestamp
from raykueue.views.nodes import NodeReport

_MOST_NAMED = 4


def node_item(report: NodeReport) -> Obj:
    node = report.host.node
    return {
        "name": node.name,
        "ready": node.is_ready,
        "notReadySince": timestamp(node.down_since),
        "cordoned": node.is_cordoned,
        "outOfService": node.is_out_of_service,
        "allocatable": format_amounts(node.allocatable),
        "free": None if report.work is None else format_amounts(report.host.free),
        "work": None if report.work is None else occupant_items(report.work),
    }


def occupant_items(occupants: Mapping[Occupant, Mapping[str, int]]) -> list[Obj]:
    return [
        occupant.owner._asdict() | {"queued": occupant.is_queued, "requests": format_amounts(taken)}
        for occupant, taken in sorted(occupants.items())
    ]


def print_nodes(reports: Sequence[NodeReport], *, with_headers: bool) -> None:
    print_table(list(map(_row, reports)), with_headers=with_headers)


def print_work_on(report: NodeReport) -> None:
    if not report.work:
        return
    say()
    print_table(
        [
            {
                "NAMESPACE": occupant.owner.namespace,
                "KIND": occupant.owner.kind,
                "NAME": occupant.owner.name,
                "QUEUED": "yes" if occupant.is_queued else "no",
                "PODS": str(taken["pods"]),
                "CPU": readable_amount("cpu", taken["cpu"]),
                "MEMORY": readable_amount("memory", taken["memory"]),
                "GPU": str(gpus(taken)),
            }
            for occupant, taken in report.work.items()
        ],
        with_headers=True,
    )


def _row(report: NodeReport) -> dict[str, Text]:
    host, node = report.host, report.host.node
    words = ["Ready" if node.is_ready else "NotReady"]
    words += ["Cordoned"] if node.is_cordoned else []
    words += ["OutOfService"] if node.is_out_of_service else []
    colour = "red" if not node.is_ready else "yellow" if node.why_out else ""
    total = gpus(node.allocatable)
    row: dict[str, Text] = {
        "NAME": node.name,
        "STATE": Styled(",".join(words), colour),
        "GPUS": str(total),
        "IN-USE": "-",
        "FREE": "-",
        "WORK": "-",
    }
    if report.work is None:
        return row
    used = sum(map(gpus, report.work.values()))
    ranked = sorted(report.work.items(), key=lambda pair: -gpus(pair[1]))
    names = (
        f"{occupant.owner.namespace}/{occupant.owner.kind.lower()}/{occupant.owner.name}"
        + (f" ({gpus(taken)})" if gpus(taken) else "")
        for occupant, taken in ranked
        if occupant.is_queued or gpus(taken)
    )
    takes_pods = not node.why_out
    return row | {
        "IN-USE": str(used),
        "FREE": str(gpus(host.free) if takes_pods else 0),
        "WORK": listed(names, _MOST_NAMED) or "-",
    }
