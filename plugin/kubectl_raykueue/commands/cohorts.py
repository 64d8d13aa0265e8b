"""`cohorts`: who has what quota and share? What would this change do?"""

from types import SimpleNamespace

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.manifests.proposal import HOLDERS, Proposal
from kubectl_raykueue.manifests.slips import unreadable
from kubectl_raykueue.printing.cohorts import TreePrinter, node_item
from kubectl_raykueue.printing.terminal import no_resources, notify, print_data, say
from kubectl_raykueue.printing.what_if import WhatIf, print_what_if, what_if_data
from kubectl_raykueue.reading.documents import BrokenFile, Document
from kubectl_raykueue.reading.files import read_files
from kubectl_raykueue.reading.source import NOT_IN_SNAPSHOT
from kubectl_raykueue.session import open_cluster, rule_settings
from kubectl_raykueue.standings import PairFilter, Standings
from kubectl_raykueue.what_if import FitChange, excesses, fit_changes
from raykueue import resources
from raykueue.errors import RaykueueError
from raykueue.kueue.holders import is_holder
from raykueue.objects import Obj, describe, dotted, name_of


def run(options: SimpleNamespace) -> int:
    cluster = open_cluster(options, everywhere=True)
    _require_trees(cluster)
    only = PairFilter(options.resource, options.flavor)
    proposed, is_denied = _proposed(cluster, options) if options.files else (cluster, False)
    standings = Standings(proposed)
    standings.check(only)
    tops = standings.tops(options.name)
    nodes = [node for top in tops for node in top.walk()]
    what_if = None
    if options.files:
        over = [each for each in excesses(nodes) if only.keeps(each.pair)]
        what_if = WhatIf(Standings(cluster), standings, nodes, only, _fits(cluster, proposed), over)
    if options.output in ("json", "yaml"):
        data: Obj = {
            "items": [node_item(standings, node, only) for node in nodes],
            "fairSharing": standings.fair_sharing,
        }
        print_data(data | (what_if_data(what_if) if what_if else {}), options.output)
    elif options.output == "name":
        for node in nodes:
            if not node.implicit:
                say(f"{node.kind.lower()}.{resources.KUEUE_GROUP}/{node.name}")
    elif what_if:
        print_what_if(what_if)
    elif nodes:
        TreePrinter(standings, only, options.output == "wide", not options.no_headers).print(tops)
    notify(cluster.notices)
    if not nodes:
        no_resources(None)
    return int(is_denied)


def _require_trees(cluster: Cluster) -> None:
    cluster.prefetch(*HOLDERS)
    cluster.installed.prefetch()
    reasons = {
        each: cluster.list(each).hidden for each in (resources.CLUSTER_QUEUES, resources.COHORTS)
    }
    for resource, reason in reasons.items():
        # A snapshot of a cluster whose cohorts are all implicit has no Cohort in it.
        if reason and (reason != NOT_IN_SNAPSHOT or all(reasons.values())):
            raise cluster.cannot_read(resource)
    if not cluster.list(resources.CLUSTER_QUEUES).served:
        cluster.notify("Kueue is not installed: the cluster serves no ClusterQueues")


def _proposed(cluster: Cluster, options: SimpleNamespace) -> tuple[Cluster, bool]:
    """The cluster with the files laid over it, and whether the webhook would deny any of them."""
    documents = _documents(cluster, options)
    proposal = Proposal(cluster, documents, rule_settings(cluster, options))
    is_denied = False
    for document in documents:
        if is_holder(document.obj):
            for finding in proposal.admit(proposal.placed(document.obj)).findings:
                where = (
                    f"{document.file}:{document.line_of(finding.path)}: {describe(document.obj)}"
                )
                notify([f"{where}: {finding}"], f"{finding.severity}: ")
                is_denied |= finding.severity == "error"
    return proposal.defaulted(), is_denied


def _documents(cluster: Cluster, options: SimpleNamespace) -> list[Document]:
    documents = []
    for file in read_files(options.files, options.recursive, cluster.notify):
        if isinstance(file, BrokenFile):
            raise file
        documents += file.documents
    for document in documents:
        if slip := unreadable(document.obj):
            problem = f"{describe(document.obj)}: {dotted(slip.path)}: {slip.message}"
            raise BrokenFile(document.file, document.line_of(slip.path), problem)
        if is_holder(document.obj) and not name_of(document.obj):
            raise BrokenFile(document.file, document.first_line, "the object has no metadata.name")
    if not any(is_holder(document.obj) for document in documents):
        raise RaykueueError(f"there is no Cohort or ClusterQueue in {', '.join(options.files)}")
    return documents


def _fits(before: Cluster, after: Cluster) -> list[FitChange] | None:
    try:
        for needed in (resources.WORKLOADS, resources.LOCAL_QUEUES, resources.FLAVORS):
            before.require(needed)
        return list(fit_changes(before, after))
    except RaykueueError as error:
        before.notify(f"queued work was not fitted: {error}")
        return None
