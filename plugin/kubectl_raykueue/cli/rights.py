"""Next steps, kept within the rights of whoever asks."""

from kubectl_raykueue.sources.source import Access, Source
from raykueue.assumptions import Assumed, Assumption
from raykueue.diagnosis.explanation import WATCH, Step, step_for
from raykueue.diagnosis.why import Why
from raykueue.k8s import resources

_VERBS = {
    "describe": "get",
    "edit": "patch",
    "label": "patch",
    "annotate": "patch",
    "scale": "patch",
    "taint": "patch",
    "uncordon": "patch",
}
# What the plugin's own commands cannot do without. The others make do with what they get.
_LISTED = {
    "capacity": resources.NODES,
    "nodes": resources.NODES,
    "cohorts": resources.CLUSTER_QUEUES,
}


def within_rights(source: Source, answer: Why) -> Why:
    if not (access := access_for(answer.step)) or source.allows(access):
        return answer
    note = Assumption(Assumed.MISSING_RIGHT, str(access))
    watch = step_for(answer.diagnosis.work, WATCH)
    return answer._replace(step=watch, notes=[*answer.notes, note])


def access_for(step: Step) -> Access | None:
    if not step:
        return None
    verb, target, *rest = step
    namespace = rest[rest.index("-n") + 1] if "-n" in rest else ""
    if verb == "raykueue":
        if target == "why":
            # Work of other kinds can be answered from its Workload alone.
            resource = resources.BY_WORD.get(rest[0].partition("/")[0])
            needed = resource if resource in resources.QUEUEABLE else None
            return Access("list", needed or resources.WORKLOADS, namespace)
        if target == "logs":
            return Access("get", resources.PODS, namespace, subresource="log")
        return Access("list", _LISTED[target]) if target in _LISTED else None
    kind, _, name = target.partition("/")
    if kind not in resources.BY_WORD:
        return None
    name = name or (rest[0] if rest and not rest[0].startswith("-") else "")
    return Access(
        _VERBS.get(verb, verb) if name else "list", resources.BY_WORD[kind], namespace, name
    )
