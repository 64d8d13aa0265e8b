"""`snapshot` saves all that the other commands read, for `--snapshot`."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.formats.snapshot_contents import SHARED, snapshot_of
from kubectl_raykueue.printing.terminal import notify, print_data
from raykueue.k8s import resources
from raykueue.reads import diagnosis_needs, needs
from raykueue.reads.audit import audit_reads
from raykueue.reads.needs import Need
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read
from raykueue.state.nodes import PODS_ON_NODES
from raykueue.state.sight import unseen_config, unseen_kinds


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    all_namespaces: bool
    with_messages: bool


def run(options: Options) -> int:
    source = options.source()
    chosen = None if options.all_namespaces else options.connection.namespace

    def everything(state: ClusterState) -> Iterator[Need]:
        for read in (
            *audit_reads(state),
            *diagnosis_needs.everything(state),
            *needs.submission(state, ()),
        ):
            if not (chosen and _is_of_one_team(read)):
                yield read
            if not (read.namespace or read.name or read.resource == resources.DEPLOYMENTS):
                yield from _in_own_namespace(state, read)
        yield from diagnosis_needs.work_ahead(state, chosen)
        is_refused = state.hidden(resources.RAY_CLUSTERS)
        own = options.namespace(source) if is_refused else chosen
        yield from diagnosis_needs.inside_ray(state, own, is_sampled=True)
        yield from diagnosis_needs.reports(state, own)
        yield diagnosis_needs.summaries(own)
        yield Read(resources.GATEWAYS, quiet=True)
        yield from (
            Read(resource, discovery=True) for resource in (resources.WORKLOADS, resources.COHORTS)
        )

    def _in_own_namespace(state: ClusterState, read: Read) -> Iterator[Read]:
        is_refused = read in state.listings and state.listings[read].hidden
        if read.resource.namespaced and (is_refused or (chosen and _is_of_one_team(read))):
            yield read._replace(namespace=options.namespace(source))
        elif is_refused and read.resource == resources.NAMESPACES:
            yield read._replace(name=options.namespace(source))

    state = source.state(everything)
    print_data(snapshot_of(state, chosen, with_messages=options.with_messages), options.output)
    notify([*unseen_kinds(state), *unseen_config(state)])
    return 0


def _is_of_one_team(read: Read) -> bool:
    is_shared = read.resource in SHARED or read == PODS_ON_NODES
    is_wide = not read.namespace or read.resource in resources.QUEUEABLE
    return read.resource.namespaced and is_wide and not is_shared
