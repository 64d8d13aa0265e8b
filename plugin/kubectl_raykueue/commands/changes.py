"""The files of `cohorts -f` and `simulate`, which are of no use unless all can be read."""

from collections.abc import Sequence
from functools import partial

from kubectl_raykueue.commands.options import ManifestOptions
from kubectl_raykueue.manifests.input_errors import unreadable
from kubectl_raykueue.manifests.reports import Report
from kubectl_raykueue.printing.terminal import notify
from kubectl_raykueue.sources.documents import BrokenFile, Document
from kubectl_raykueue.sources.files import read_files
from kubectl_raykueue.sources.source import Needs
from raykueue.kueue.cohorts import is_cohort_member
from raykueue.objects import describe, dotted, name_of
from raykueue.state import needs

NEEDS: Sequence[Needs] = (
    partial(needs.usage, scope=None),
    partial(needs.submission, namespaces=()),
    lambda _: needs.work(None),
)


def read_documents(options: ManifestOptions) -> list[Document]:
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
    return documents


def tell_findings(reports: Sequence[Report]) -> None:
    """Those on fit and on dashboards are left to the answer itself, and to `check`."""
    for report in reports:
        document = report.document
        for each in report.findings:
            if each.rule not in ("fit", "dashboard-auth"):
                where = f"{document.file}:{document.line_of(each.path)}: {describe(document.obj)}"
                notify([f"{where}: {each}"], f"{each.severity}: ")
        if report.prospect and (report.prospect.start == "never" or not report.prospect.start):
            notify([f"{describe(document.obj)}: {report.prospect.message}"])
