"""The answer of `capacity`, as data and as text."""

from collections.abc import Iterator, Sequence

from kubectl_raykueue.printing.nodes import occupant_items
from kubectl_raykueue.printing.terminal import Styled, print_table, say, say_wrapped
from raykueue.diagnosis.node_room import users_in_words, users_of
from raykueue.k8s.objects import Obj
from raykueue.k8s.quantities import exact_figures, readable_figures
from raykueue.text import listed
from raykueue.views.capacity import CapacityReport

_COLUMNS = {
    "quota": "QUOTA",
    "allocatable": "ALLOCATABLE",
    "queued": "QUEUED",
    "other": "OTHER",
    "free": "FREE",
    "largestPod": "LARGEST POD",
}
_LEGEND = (
    "QUEUED is in use by work that Kueue admitted, and OTHER by any other pod. LARGEST POD is what "
    "is free on the one node that has most left."
)


def capacity_item(report: CapacityReport) -> Obj:
    return {
        "flavor": report.capacity.flavor.name,
        "nodes": len(report.capacity.nodes),
        "resources": [
            {"name": name} | exact_figures(name, _amounts(report, name))
            for name in report.resources
        ],
        "occupants": None if report.occupants is None else occupant_items(report.occupants),
        "sharesNodesWith": report.shares_nodes_with,
        "nodesOut": [node.name for node in report.out],
        "warning": report.capacity.shortage,
    }


def print_capacity(reports: Sequence[CapacityReport], *, with_headers: bool) -> None:
    rows = [
        {"FLAVOR": report.capacity.flavor.name, "NODES": str(len(report.capacity.nodes))}
        | {"RESOURCE": name}
        | readable_figures(name, _amounts(report, name), _COLUMNS)
        for report in reports
        for name in report.resources
    ]
    print_table(rows, with_headers=with_headers)
    if not with_headers:
        return
    say()
    for report in reports:
        if shortage := report.capacity.shortage:
            say_wrapped(Styled("warning: ", "yellow"), f"{shortage} An autoscaler may add nodes.")
        for note in _notes(report):
            say_wrapped("* ", f"{report.capacity.flavor.name}: {note}.")
    say_wrapped("", _LEGEND)


def _amounts(report: CapacityReport, name: str) -> dict[str, int | None]:
    capacity = report.capacity
    amounts: dict[str, int | None] = dict.fromkeys(_COLUMNS)
    amounts |= {"quota": capacity.quota.get(name, 0), "allocatable": capacity.allocatable[name]}
    if report.occupants is not None:
        amounts |= {
            "queued": sum(report.users(name, is_queued=True).values()),
            "other": sum(report.users(name, is_queued=False).values()),
            "free": sum(node.free.get(name, 0) for node in capacity.nodes),
            "largestPod": capacity.largest_pod.get(name, 0),
        }
    return amounts


def _notes(report: CapacityReport) -> Iterator[str]:
    if report.shares_nodes_with:
        yield f"some of its nodes also count for {listed(report.shares_nodes_with)}"
    # Every node has daemons that take some CPU, so an accelerator says more.
    accelerators = [name for name in report.resources if "/" in name]
    for name in accelerators or report.resources[:1]:
        for is_queued, who in ((True, "queued work"), (False, "other pods")):
            if users := report.users(name, is_queued=is_queued):
                yield f"{name} in use by {who}: {users_in_words(name, users)}"
    for node, taken in report.out.items():
        name = (accelerators or report.resources)[0]
        users = users_of(taken, name, is_queued=True) | users_of(taken, name, is_queued=False)
        still = f"; {name} still in use there: {users_in_words(name, users)}" if users else ""
        yield (f"node {node.name} is {node.why_out}, and is not counted{still}")
