"""`status`: what Ray work there is, and in what state."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_raykueue.cli.references import parse_references
from kubectl_raykueue.cli.work_list import WorkList, WorkOptions


@dataclass(frozen=True, kw_only=True)
class Options(WorkOptions):
    reference: Sequence[str]
    ray: bool


def run(options: Options) -> int:
    return WorkList(options, parse_references(options.reference), asks_ray=options.ray).run()
