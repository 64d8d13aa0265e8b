"""`check`: will this be accepted, what will it cost, and will it start?"""

from types import SimpleNamespace

import click

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.manifests.fixing import fix, needs_fixing
from kubectl_raykueue.manifests.proposal import Proposal
from kubectl_raykueue.manifests.reports import Report, broken_file_report, report_on
from kubectl_raykueue.printing.check import print_reports, report_item
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.reading.documents import STDIN, BrokenFile
from kubectl_raykueue.reading.files import ManifestFile, read_files
from kubectl_raykueue.reading.source import Source
from kubectl_raykueue.session import open_cluster, rule_settings
from raykueue import resources


def run(options: SimpleNamespace) -> int:
    names = [*options.files, *options.more_files]
    _check_usage(options, names)
    files = read_files(names, options.recursive, lambda notice: notify([notice]))
    if options.diff:
        return _preview(files)
    if options.fix:
        files = [
            each if isinstance(each, BrokenFile) else fix(each, preview=False) for each in files
        ]
    cluster = _cluster(options)
    documents = [
        document for file in files if isinstance(file, ManifestFile) for document in file.documents
    ]
    proposal = Proposal(cluster, documents, rule_settings(cluster, options))
    reports: list[Report] = []
    for file in files:
        if isinstance(file, BrokenFile):
            reports.append(broken_file_report(file))
        else:
            reports += filter(
                None, (report_on(each, proposal, options.offline) for each in file.documents)
            )
    if options.output:
        print_data({"items": [report_item(report) for report in reports]}, options.output)
    else:
        print_reports(reports)
    notify(cluster.notices)
    if not any(report.document.obj for report in reports):
        notify(["the input has no Ray or Kueue object"])
    return int(any(each.severity == "error" for report in reports for each in report.findings))


def _check_usage(options: SimpleNamespace, names: list[str]) -> None:
    if not names:
        raise click.UsageError("name a file or folder with -f, or use -f - for standard input")
    if options.fix and not options.diff and STDIN in names:
        raise click.UsageError("--fix edits files in place; for standard input, use --diff")
    if options.diff and options.output:
        raise click.UsageError("--diff prints a diff, and cannot be used with --output")
    if options.offline and options.snapshot:
        raise click.UsageError("--offline and --snapshot cannot be used together")


def _cluster(options: SimpleNamespace) -> Cluster:
    if options.offline:
        return Cluster(Source(), options.namespace or "default")
    cluster = open_cluster(options)
    cluster.prefetch_queues()
    # Asked outright, so that a cluster which cannot be reached is an error and not a notice.
    cluster.source.versions(resources.LOCAL_QUEUES)
    return cluster


def _preview(files: list[ManifestFile | BrokenFile]) -> int:
    """Like `git diff --exit-code`, it fails while there is something left to mend."""
    status = 0
    for file in files:
        if isinstance(file, BrokenFile):
            notify([str(file)], "error: ")
        elif not needs_fixing(file):
            continue
        else:
            fix(file, preview=True)
        status = 1
    return status
