"""`status`: what Ray work is there, and in what state?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from kubectl_raykueue.commands.listing import WorkOptions, list_work
from kubectl_raykueue.commands.references import find_work, parse_references
from kubectl_raykueue.printing.work import STATUS
from kubectl_raykueue.progress import counting
from raykueue.analysis.diagnosis import Diagnoser, Diagnosis
from raykueue.errors import RaykueueError
from raykueue.state.work import Work


@dataclass(frozen=True, kw_only=True)
class Options(WorkOptions):
    reference: Sequence[str]


def run(options: Options) -> int:
    references = parse_references(options.reference)
    existed = False

    def make_rows(diagnoser: Diagnoser, every: list[Work], scope: str | None) -> list[Diagnosis]:
        nonlocal existed
        named: dict[Work, None] = {}
        for reference in references:
            # In a watch, an object that goes away is news and no error.
            with suppress(*([RaykueueError] if existed else [])):
                named |= dict.fromkeys(find_work(diagnoser, scope, every, reference))
        existed = True
        shown = list(named) if references else every
        return [diagnoser.diagnose(work) for work in counting(shown, "Diagnosing")]

    return list_work(options, STATUS, make_rows, references)
