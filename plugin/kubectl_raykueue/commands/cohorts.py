"""`cohorts`: who has what quota and share? What would this change do?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from kubectl_raykueue.commands.options import ManifestOptions
from kubectl_raykueue.manifests.input_errors import unreadable
from kubectl_raykueue.manifests.proposal import Proposal, placed
from kubectl_raykueue.printing.cohorts import TreePrinter, node_item
from kubectl_raykueue.printing.terminal import no_resources, notify, print_data, say
from kubectl_raykueue.printing.what_if import WhatIf, print_what_if, what_if_data
from kubectl_raykueue.sources.documents import BrokenFile, Document
from kubectl_raykueue.sources.files import read_files
from kubectl_raykueue.sources.source import Needs
from raykueue import resources
from raykueue.analysis.cohort_trees import CohortTrees, QuotaFilter
from raykueue.analysis.what_if import FitChange, excesses, fit_changes
from raykueue.errors import RaykueueError
from raykueue.kueue.cohorts import is_cohort_member
from raykueue.objects import Obj, describe, dotted, name_of
from raykueue.state import needs
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden
from raykueue.state.work import absent_products


@dataclass(frozen=True, kw_only=True)
class Options(ManifestOptions):
    name: str | None
    resource: Sequence[str]
    flavor: Sequence[str]
    no_headers: bool


def run(options: Options) -> int:
    documents, source = _documents(options) if options.files else [], options.source()
    wanted: list[Needs] = [partial(needs.usage, scope=None)]
    if documents:
        wanted += [partial(needs.submission, namespaces=()), lambda _: needs.work(None)]
    state = source.state(*wanted)
    _require_trees(state)
    only = QuotaFilter(options.resource, options.flavor)
    proposed, is_denied = state, False
    if documents:
        proposed, is_denied = _proposed(state, documents, options, options.namespace(source))
    trees = CohortTrees(proposed)
    trees.check(only)
    tops = trees.tops(options.name)
    nodes = [node for top in tops for node in top.walk()]
    what_if = None
    if options.files:
        over = [each for each in excesses(nodes) if only.keeps(each.key)]
        what_if = WhatIf(CohortTrees(state), trees, nodes, only, _fits(state, proposed), over)
    if options.output in ("json", "yaml"):
        data: Obj = {
            "items": [node_item(trees, node, only) for node in nodes],
            "fairSharing": trees.fair_sharing,
        }
        print_data(data | (what_if_data(what_if) if what_if else {}), options.output)
    elif options.output == "name":
        for node in nodes:
            if not node.implicit:
                say(f"{node.kind.lower()}.{resources.KUEUE_GROUP}/{node.name}")
    elif what_if:
        print_what_if(what_if)
    elif nodes:
        TreePrinter(trees, only, options.output == "wide", not options.no_headers).print(tops)
    notify([*state.notices(), *absent_products(state), *source.notices])
    if not nodes:
        no_resources(None)
    return int(is_denied)


def _require_trees(state: ClusterState) -> None:
    kinds = (resources.CLUSTER_QUEUES, resources.COHORTS)
    for resource in kinds:
        # A snapshot of a cluster whose cohorts are all implicit has no Cohort in it.
        if state.hidden(resource) == Hidden.FORBIDDEN or not any(map(state.sees, kinds)):
            state.require(resource)


def _proposed(
    state: ClusterState, documents: list[Document], options: Options, namespace: str
) -> tuple[ClusterState, bool]:
    """The cluster with the files laid over it, and whether the webhook would deny any of them."""
    objects = [placed(each.obj, namespace) for each in documents]
    proposal = Proposal(state, objects, options.rule_settings(state))
    is_denied = False
    for document, obj in zip(documents, objects, strict=True):
        for finding in proposal.admit(obj).findings if is_cohort_member(obj) else ():
            where = f"{document.file}:{document.line_of(finding.path)}: {describe(obj)}"
            notify([f"{where}: {finding}"], f"{finding.severity}: ")
            is_denied |= finding.severity == "error"
    notify(proposal.notices)
    return proposal.defaulted(), is_denied


def _documents(options: Options) -> list[Document]:
    documents = []
    for file in read_files(options.files, options.recursive, lambda notice: notify([notice])):
        if isinstance(file, BrokenFile):
            raise file
        documents += file.documents
    for document in documents:
        if fault := unreadable(document.obj):
            problem = f"{describe(document.obj)}: {dotted(fault.path)}: {fault.message}"
            raise BrokenFile(document.file, document.line_of(fault.path), problem)
        if is_cohort_member(document.obj) and not name_of(document.obj):
            raise BrokenFile(document.file, document.first_line, "the object has no metadata.name")
    if not any(is_cohort_member(document.obj) for document in documents):
        raise RaykueueError(f"there is no Cohort or ClusterQueue in {', '.join(options.files)}")
    return documents


def _fits(before: ClusterState, after: ClusterState) -> list[FitChange] | None:
    try:
        for needed in (resources.WORKLOADS, resources.LOCAL_QUEUES, resources.FLAVORS):
            before.require(needed)
        return list(fit_changes(before, after))
    except RaykueueError as error:
        notify([f"queued work was not fitted: {error}"])
        return None
