"""The text of `ray status`, which alone has usage and demands in every release.

Its headings have changed over time, and the form of these lines has not:

     1.0/2.0 GPU (1.0 used of 1.0 reserved in placement groups)
     {'CPU': 1.0, 'GPU': 2.0}: 3+ pending tasks/actors (1+ using placement groups)
     {'GPU': 1.0} * 2, {'CPU': 1.0} * 1 (STRICT_PACK): 1+ pending placement groups
"""

import re
from typing import NamedTuple

from raykueue.errors import RayUnanswered
from raykueue.ray.runtime.report import PlacementGroup, Shape, Use

_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,25})?(?:e[+-][0-9]{1,2})?"
_USE = re.compile(rf" (-?{_NUMBER})/({_NUMBER}) (\S{{1,100}})(?: \(.*)?")
_AMOUNT = re.compile(rf"'([^'\s]{{1,100}})': ({_NUMBER})")
_TASKS = re.compile(
    r" \{([^{}]*)\}: ([0-9]{1,9})\+ pending tasks/actors"
    r"(?: \(([0-9]{1,9})\+ using placement groups\))?"
)
_GROUPS = re.compile(r" (\{.*) \(([A-Z_]{1,20})\): [0-9]+\+ pending placement groups")
_WRITTEN = re.compile(r"=+ Autoscaler status: ([-0-9:. ]{1,40}) =")
_BUNDLES = re.compile(r"\{([^{}]*)\} \* ([0-9]{1,9})")
# A raylet itself reports no more than a hundred shapes.
_MOST_SHAPES = 200
_MOST_RESOURCES = 32
_LONGEST_LINE = 20_000
_COUNTED = ("CPU", "GPU", "TPU", "NPU", "HPU", "neuron_cores")


class StatusText(NamedTuple):
    usage: dict[str, Use]
    # Some resource is in use, or some work waits.
    is_busy: bool
    demands: list[Shape]
    pending_groups: list[PlacementGroup]
    # The time in its heading, which is in an unknown zone.
    written: str


def read_status_text(text: str) -> StatusText:
    _, _, resources = text.partition("Usage:\n")
    usage_text, heading, demand_text = resources.partition("Demands:\n")
    if not heading:
        raise RayUnanswered("its autoscaler has not written a status yet")
    uses = {
        match[3]: Use(max(0, float(match[1])), float(match[2]))
        for match in map(_USE.fullmatch, usage_text.splitlines())
        if match
    }
    # A head with no worker may have neither CPUs nor GPUs.
    usage = {"CPU": Use(0, 0)} | {name: uses[name] for name in _COUNTED if name in uses}
    lines = [line for line in demand_text.splitlines() if line.startswith(" {")][:_MOST_SHAPES]
    is_busy = bool(lines) or any(use.used for use in uses.values())
    written = _WRITTEN.match(text)
    status = StatusText(usage, is_busy, [], [], written[1] if written else "")
    for line in lines:
        _read_demand(line, status)
    return status


def _read_demand(line: str, status: StatusText) -> None:
    is_short = len(line) <= _LONGEST_LINE
    if is_short and (tasks := _TASKS.fullmatch(line)):
        # Those in a placement group fit its bundles, or Ray would have refused them.
        if (number := int(tasks[2]) - int(tasks[3] or 0)) > 0:
            status.demands.append(Shape(_amounts(tasks[1]), number))
    elif is_short and (groups := _GROUPS.fullmatch(line)):
        bundles = _BUNDLES.findall(groups[1])[:_MOST_RESOURCES]
        shapes = [Shape(_amounts(amounts), int(number)) for amounts, number in bundles]
        status.pending_groups.append(PlacementGroup(groups[2], shapes))
    elif "from request_resources()" not in line:
        raise RayUnanswered("it lists a demand in a form that Ray is not known to use")


def _amounts(text: str) -> dict[str, float]:
    return {name: float(size) for name, size in _AMOUNT.findall(text)[:_MOST_RESOURCES]}
