"""`why`: why is this not running, and what do I do?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from kubectl_raykueue.commands.options import ClusterOptions
from kubectl_raykueue.commands.references import find_one, parse_reference
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.printing.why import print_why, why_item
from raykueue.analysis.diagnosis import Diagnoser
from raykueue.analysis.why import why
from raykueue.state import needs
from raykueue.state.work import absent_products


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    reference: Sequence[str]


def run(options: Options) -> int:
    reference, source = parse_reference(options.reference), options.source()
    namespace = options.namespace(source)
    state = source.state(partial(needs.why, namespace=namespace))
    diagnoser = Diagnoser(state)
    answer = why(diagnoser, find_one(diagnoser, namespace, reference))
    if options.output:
        print_data(why_item(answer, options.kubectl(answer.step)), options.output)
    else:
        print_why(answer, options.kubectl(answer.step))
    notify([*state.notices(), *absent_products(state), *diagnoser.notices, *source.notices])
    return 0
