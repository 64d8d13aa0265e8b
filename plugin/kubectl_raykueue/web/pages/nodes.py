"""Racks and nodes with their GPUs, and what a drain would cost."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from kubectl_raykueue.cli.draining import drain_in
from kubectl_raykueue.printing.drain import drain_data
from kubectl_raykueue.web.visit import Visit
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj
from raykueue.kueue.pod_sets import gpus
from raykueue.reads import needs
from raykueue.views.nodes import NodeReport, node_reports
from raykueue.views.racks import Rack, racks_of

_NODES_SHOWN = 120
_COLOURS = 8


class Team(NamedTuple):
    # Both tell it from the others.
    colour: int | None
    letters: str
    gpus: int


def show(visit: Visit) -> Obj:
    visit.view.state.require(resources.NODES)
    answer = visit.later("racks", lambda: _racks(visit))
    picked = sorted(set(filter(None, visit.query.getlist("drain"))))
    drain = None
    if picked:
        question = "drain", *picked
        drain = visit.later(question, lambda: drain_data(drain_in(visit.source(), picked)[1]))
    racks, words = answer.value or [], visit.get("q").lower().split()
    every = [(rack, report) for rack in racks for report in rack.nodes]
    chosen = [pair for pair in every if all(word in _searched(*pair) for word in words)]
    page = visit.paged(chosen, _NODES_SHOWN)
    shown: dict[tuple[str, tuple[str, ...]], tuple[Rack, list[NodeReport]]] = {}
    for rack, report in page.items:
        shown.setdefault(rack[:2], (rack, []))[1].append(report)
    kubectl = visit.board.options.kubectl
    return {
        "answer": answer,
        "page": page,
        "racks": list(shown.values()),
        "reports": [report for _, report in every],
        "teams": _teams([report for _, report in every]),
        "total": sum(rack.gpus for rack in racks),
        "out": sum(bool(report.host.node.why_out) for _, report in every),
        "picked": picked,
        "drain": drain,
        "cordon": kubectl(["cordon", *picked]),
        "command": kubectl(["drain", *picked, "--ignore-daemonsets", "--delete-emptydir-data"]),
    }


def _racks(visit: Visit) -> list[Rack]:
    reads = [*visit.view.state.listings, *needs.work(None)]
    state = visit.source().state(lambda _: reads)
    return racks_of(state, node_reports(state))


def _searched(rack: Rack, report: NodeReport) -> str:
    owners = (str(occupant.owner) for occupant in report.work or ())
    node = report.host.node
    return " ".join([node.name, node.why_out, rack.flavor, *rack.place, *owners]).lower()


def _teams(reports: list[NodeReport]) -> Mapping[str, Team]:
    """The largest teams get a colour each, in the order of their names so that it stays."""
    held = Counter[str]()
    for report in reports:
        for occupant, taken in (report.work or {}).items():
            held[occupant.owner.namespace] += gpus(taken)
    coloured = sorted(name for name, _ in (+held).most_common(_COLOURS))
    teams: dict[str, Team] = {}
    used = set[str]()
    for name in sorted(+held):
        letters = next(each for each in _abbreviations(name) if each not in used)
        used.add(letters)
        teams[name] = Team(coloured.index(name) if name in coloured else None, letters, held[name])
    return teams


def _abbreviations(name: str) -> Iterator[str]:
    last = name.rpartition("-")[2]
    yield name[0] + (last[:1] if last != name else name[1:2])
    yield from (name[0] + letter for letter in name[1:] if letter.isalnum())
    yield from map(str, count(1))
