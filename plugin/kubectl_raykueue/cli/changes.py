"""This module lays the files of `check`, `cohorts -f` and `simulate` over what a source has."""

from collections.abc import Iterator, Sequence

from kubectl_raykueue.cli.options import ManifestOptions
from kubectl_raykueue.formats.documents import BrokenFile, Document
from kubectl_raykueue.manifests.check_results import CheckResult
from kubectl_raykueue.manifests.input_errors import resource_of
from kubectl_raykueue.manifests.proposal import Proposal, placed
from kubectl_raykueue.printing.terminal import notify
from kubectl_raykueue.sources.files import read_files
from kubectl_raykueue.sources.source import Source
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, describe, dotted, text_at
from raykueue.ray.app_wrappers import components
from raykueue.reads import needs
from raykueue.reads.needs import Needs
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read


def read_documents(options: ManifestOptions) -> list[Document]:
    """A change cannot be judged from a part of it, so a file that is broken is an error."""
    documents = []
    for file in read_files(
        options.files, recursive=options.recursive, notify=lambda notice: notify([notice])
    ):
        if isinstance(file, BrokenFile):
            raise file
        documents += file.documents
    return documents


def validation_reads(documents: Sequence[Document]) -> list[Read]:
    kinds = set(filter(None, map(resource_of, _objects(documents))))
    reads = [
        Read(resource, discovery=True, quiet=True)
        for resource in sorted(kinds)
        if not resource.built_in
    ]
    if reads:
        reads.append(Read(resources.MUTATING_WEBHOOKS, quiet=True))
    return reads


def needs_of(documents: Sequence[Document]) -> Needs:
    """A change to the queues can touch any work."""
    reads = [*validation_reads(documents), *needs.work(None)]
    return lambda state: [*reads, *needs.usage(state, None), *needs.submission(state, ())]


def propose(
    options: ManifestOptions,
    source: Source,
    state: ClusterState,
    documents: Sequence[Document],
    others: Sequence[Obj] = (),
) -> Proposal:
    objects = {document: placed(document.obj, options.namespace(source)) for document in documents}
    schemas = source.schemas(text_at(obj, "apiVersion") for obj in _objects(documents))
    return Proposal(state, objects, options.rule_settings(state), schemas, others)


def require_sound(proposal: Proposal) -> None:
    errors = [
        BrokenFile(
            document.file,
            document.line_of(path),
            f"{describe(document.obj)}: {dotted(path)}: {message}",
        )
        for document, faults in proposal.faults.items()
        for path, message, certain in faults
        if certain
    ]
    if errors:
        notify(map(str, errors[:-1]), "error: ")
        raise errors[-1]


def _objects(documents: Sequence[Document]) -> Iterator[Obj]:
    for document in documents:
        yield from (document.obj, *components(document.obj).values())


def tell_findings(results: Sequence[CheckResult]) -> None:
    """Findings on fit and on dashboards are left to the answer itself, and to `check`."""
    for result in results:
        document = result.document
        for finding in result.findings:
            if finding.rule not in ("fit", "dashboard-auth"):
                where = (
                    f"{document.file}:{document.line_of(finding.path)}: {describe(document.obj)}"
                )
                notify([f"{where}: {finding}"], f"{finding.severity}: ")
        if result.prediction and (
            result.prediction.start == "never" or not result.prediction.start
        ):
            notify([f"{describe(document.obj)}: {result.prediction.message}"])
