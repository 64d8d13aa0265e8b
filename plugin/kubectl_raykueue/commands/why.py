"""`why` tells why work is not running, and what to do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.cli.references import find_one, matching, parse_reference, pod_reads
from kubectl_raykueue.cli.rights import within_rights
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.printing.why import print_why, why_item
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.diagnosis.why import why
from raykueue.reads import diagnosis_needs
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read
from raykueue.state.work import absent_products


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    reference: Sequence[str]
    stuck_after: timedelta


def run(options: Options) -> int:
    reference = parse_reference(options.reference)
    source = options.source()
    namespace = options.namespace(source)
    source.trim = trim_for_watch

    def needs(state: ClusterState) -> Iterator[Read]:
        yield from pod_reads(state, namespace, [reference])
        yield from diagnosis_needs.why(state, namespace, partial(matching, state, [reference]))

    state = source.state(needs)
    diagnoser = Diagnoser(state, options.stuck_after)
    answer = within_rights(source, why(diagnoser, find_one(diagnoser, namespace, reference)))
    if options.output:
        print_data(why_item(answer, options.kubectl(answer.step)), options.output)
    else:
        print_why(answer, options.kubectl(answer.step), state.taken_at)
    notify([*state.notices(), *absent_products(state), *diagnoser.notices, *source.notices])
    return 0
