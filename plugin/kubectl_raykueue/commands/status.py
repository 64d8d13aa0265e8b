"""`status`: what Ray work is there, and in what state?"""

from contextlib import suppress
from types import SimpleNamespace

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.rows import Diagnoser, Row
from kubectl_raykueue.listing import list_work
from kubectl_raykueue.printing.progress import counting
from kubectl_raykueue.printing.work import STATUS
from kubectl_raykueue.references import parse_references
from kubectl_raykueue.work import Work, find_work
from raykueue.errors import RaykueueError


def run(options: SimpleNamespace) -> int:
    references = parse_references(options.reference)
    existed = False

    def make_rows(cluster: Cluster, every: list[Work]) -> list[Row]:
        nonlocal existed
        named: dict[Work, None] = {}
        for reference in references:
            # In a watch, an object that goes away is news and no error.
            with suppress(*([RaykueueError] if existed else [])):
                named |= dict.fromkeys(find_work(cluster, every, reference))
        existed = True
        shown = list(named) if references else every
        diagnoser = Diagnoser(cluster, shown)
        return [diagnoser.row(work) for work in counting(shown, "Diagnosing")]

    return list_work(options, STATUS, make_rows)
