"""The files of `check`, `cohorts -f` and `simulate`, laid over what a source has."""

from collections.abc import Iterator, Sequence

import click
from msgspec.structs import replace

from kubectl_raykueue.cli.options import ManifestOptions
from kubectl_raykueue.cli.settings import documents_for
from kubectl_raykueue.formats.documents import BrokenFile, Document
from kubectl_raykueue.manifests.check_results import CheckResult
from kubectl_raykueue.manifests.input_errors import resource_of
from kubectl_raykueue.manifests.proposal import Proposal, placed
from kubectl_raykueue.printing.terminal import notify
from kubectl_raykueue.sources.files import read_files
from kubectl_raykueue.sources.source import Source
from raykueue.errors import RaykueueError
from raykueue.forecast.forecaster import Start
from raykueue.k8s import resources
from raykueue.k8s.faults import Fault
from raykueue.k8s.objects import Obj, describe, namespace_of, text_at
from raykueue.k8s.selectors import DNS_1123_LABEL
from raykueue.kinds.registry import OTHER_ADAPTERS, adapter_for
from raykueue.kueue.labels import MANAGED_LABEL
from raykueue.kueue.settings import FieldSetting
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import KINDS
from raykueue.reads import needs, other_kinds
from raykueue.reads.needs import Need, Needs
from raykueue.rules.queues.fair_sharing_weight import parse_weight
from raykueue.rules.review import Judge, RuleSettings
from raykueue.rules.settings import parse_modes, read_settings
from raykueue.rules.work import dashboard_auth
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden, Read
from raykueue.text import listed, shown

_OF_EACH_TEAM = (
    *resources.QUEUEABLE,
    resources.WORKLOADS,
    resources.LOCAL_QUEUES,
    resources.LIMIT_RANGES,
    resources.NAMESPACES,
)


def read_documents(options: ManifestOptions) -> list[Document]:
    # A change cannot be judged from a part of it, so a file that is broken is an error.
    documents = []
    for file in read_files(
        options.files, recursive=options.recursive, notify=lambda notice: notify([notice])
    ):
        if isinstance(file, BrokenFile):
            raise file
        documents += file.documents
    return documents


def _validation_reads(documents: Sequence[Document]) -> list[Read]:
    kinds = set(filter(None, map(resource_of, _objects(documents))))
    reads = [
        Read(resource, discovery=True, quiet=True)
        for resource in sorted(kinds)
        if not resource.built_in
    ]
    if reads:
        reads.append(Read(resources.MUTATING_WEBHOOKS, quiet=True))
    return reads


def submission_needs(
    options: ManifestOptions, source: Source, documents: Sequence[Document]
) -> Needs:
    """Read what bears on the documents, in the namespaces that they would be applied to."""
    own = options.namespace(source)
    objects = _in_namespaces(documents, own)
    namespaces = sorted(set(map(namespace_of, objects))) or [own]
    reads = _validation_reads(documents)
    # Any of them may be in the cluster already.
    for kind in KINDS.values():
        used = {namespace_of(obj) for obj in objects if kind.resource.holds(obj)}
        reads += (Read(kind.resource, scope, quiet=True) for scope in needs.scopes_for(used))
    reads += _other_work_reads(objects)
    return lambda state: [
        *reads,
        *needs.submission(state, namespaces),
        *other_kinds.deployments_behind(state, own),
    ]


def _in_namespaces(documents: Sequence[Document], own: str) -> list[Obj]:
    objects = (placed(document.obj, own) for document in documents)
    return [obj for obj in objects if DNS_1123_LABEL.fullmatch(namespace_of(obj))]


def _other_work_reads(objects: Sequence[Obj]) -> Iterator[Read]:
    """Yield the namesakes of work that is not Ray's, its gated pods, and what it is made from."""
    used: dict[Read, set[str]] = {}
    for obj in objects:
        if (adapter := adapter_for(obj)) not in OTHER_ADAPTERS:
            continue
        reads = [Read(resources.PODS, labels=MANAGED_LABEL)] if adapter.has_gated_pods else []
        if adapter.resource != resources.PODS:
            reads.append(Read(adapter.resource))
        if blueprint := adapter.blueprint(obj):
            reads.append(Read(blueprint.resource))
        for read in reads:
            used.setdefault(read, set()).add(namespace_of(obj))
    for read, namespaces in used.items():
        for scope in needs.scopes_for(namespaces) if read.resource.namespaced else [None]:
            yield Read(read.resource, scope, labels=read.labels, quiet=True)


def needs_of(options: ManifestOptions, source: Source, documents: Sequence[Document]) -> Needs:
    # A change to the queues can touch any work. Whoever may not read it all reads their own.
    own_needs = submission_needs(options, source, documents)
    reads = [*_validation_reads(documents), *needs.work(None)]
    reads += _other_work_reads(_in_namespaces(documents, options.namespace(source)))

    def everywhere(state: ClusterState) -> Iterator[Need]:
        yield from (*reads, *needs.usage(state, None), *needs.submission(state, ()))
        yield from other_kinds.deployments_behind(state, None)
        if any(state.hidden(resource) == Hidden.FORBIDDEN for resource in _OF_EACH_TEAM):
            yield from own_needs(state)

    return everywhere


def propose(
    options: ManifestOptions,
    source: Source,
    state: ClusterState,
    documents: Sequence[Document],
    others: Sequence[Obj] = (),
) -> Proposal:
    objects = {document: placed(document.obj, options.namespace(source)) for document in documents}
    schemas = source.schemas(text_at(obj, "apiVersion") for obj in _objects(documents))
    proposal = Proposal(state, objects, _rule_settings(options, state), schemas, others)
    chosen = options.connection.namespace
    for document, obj in objects.items():
        resource = resource_of(obj)
        # kubectl ignores the namespace of a kind that has none, such as a chart's ClusterRole.
        if resource and not resource.namespaced:
            continue
        if chosen and namespace_of(obj) not in ("", chosen):
            doubt = "" if resource else " if this kind has namespaces"
            message = (
                f"it is {shown(namespace_of(obj))}, and -n is {shown(chosen)}; kubectl refuses "
                f"that{doubt}, so leave one of them out"
            )
            fault = Fault(("metadata", "namespace"), message, certain=bool(resource))
            proposal.faults[document].append(fault)
    return proposal


def _rule_settings(options: ManifestOptions, state: ClusterState) -> RuleSettings:
    """Return the webhook's own settings, under those of the command line."""
    settings = read_settings(state.webhook.flags) or RuleSettings()
    try:
        if options.default_weight is not None:
            settings = replace(settings, default_weight_nanos=parse_weight(options.default_weight))
        return replace(settings, modes={**settings.modes, **parse_modes(options.mode)})
    except RaykueueError as error:
        raise click.UsageError(str(error)) from None


def propose_with(
    settings: Sequence[FieldSetting],
    options: ManifestOptions,
    source: Source,
    state: ClusterState,
    documents: Sequence[Document],
    others: Sequence[Obj] = (),
) -> Proposal:
    """Propose the documents, and then the settings over them. Faults in either are errors."""
    proposal = propose(options, source, state, documents, others)
    require_sound(proposal)
    if settings:
        edited = documents_for(settings, proposal.state, options.namespace(source))
        proposal = propose(options, source, state, [*documents, *edited], others)
        require_sound(proposal)
    return proposal


def removals(proposal: Proposal) -> list[str]:
    return [
        f"Applying {document.file} would remove {listed(fields)} from {describe(document.obj)}."
        for document, fields in proposal.removed_fields.items()
        if fields
    ]


def require_sound(proposal: Proposal) -> None:
    errors = [
        BrokenFile(
            document.file, document.line_of(fault.path), f"{describe(document.obj)}: {fault}"
        )
        for document, faults in proposal.faults.items()
        for fault in faults
        if fault.certain
    ]
    if errors:
        notify(map(str, errors[:-1]), "error: ")
        raise errors[-1]


def _objects(documents: Sequence[Document]) -> Iterator[Obj]:
    for document in documents:
        yield from (document.obj, *components(document.obj).values())


def findings_in(results: Sequence[CheckResult]) -> Iterator[str]:
    # Findings on fit and on dashboards are left to the answer itself, and to `check`.
    for result in results:
        document = result.document
        result.waive(set())
        for finding in result.findings:
            if finding.rule not in (Judge.FIT, dashboard_auth.RULE.name):
                line = f":{document.line_of(finding.path)}" if document.is_of_a_file else ""
                where = f"{document.file}{line}: {describe(document.obj)}"
                yield f"{finding.severity}: {where}: {finding}"
        if result.prediction and result.prediction.start in (Start.NEVER, None):
            yield f"notice: {describe(document.obj)}: {result.prediction.message}"
