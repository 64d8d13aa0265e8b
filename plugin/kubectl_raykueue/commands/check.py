"""`check`: will this be accepted, what will it cost, and will it start?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import click

from kubectl_raykueue.commands.fixing import fix, needs_fixing
from kubectl_raykueue.commands.options import ManifestOptions
from kubectl_raykueue.manifests.applying import apply
from kubectl_raykueue.manifests.proposal import Proposal, placed
from kubectl_raykueue.manifests.reports import Report, broken_file_report
from kubectl_raykueue.printing.check import print_reports, report_item
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.sources.documents import STDIN, BrokenFile
from kubectl_raykueue.sources.files import ManifestFile, read_files
from raykueue.objects import namespace_of
from raykueue.state import needs


@dataclass(frozen=True, kw_only=True)
class Options(ManifestOptions):
    more_files: Sequence[str]
    fix: bool
    diff: bool


def run(options: Options) -> int:
    names = [*options.files, *options.more_files]
    _check_usage(options, names)
    files = read_files(names, options.recursive, lambda notice: notify([notice]))
    if options.diff:
        return _preview(files)
    if options.fix:
        files = [
            each if isinstance(each, BrokenFile) else fix(each, preview=False) for each in files
        ]
    source = options.source()
    objects = {
        each: placed(each.obj, options.namespace(source))
        for file in files
        if isinstance(file, ManifestFile)
        for each in file.documents
    }
    namespaces = sorted({namespace_of(obj) for obj in objects.values()} - {""})
    state = source.state(
        partial(needs.submission, namespaces=namespaces or [options.namespace(source)])
    )
    proposal = Proposal(state, list(objects.values()), options.rule_settings(state))
    found = {report.document: report for report in apply(proposal, objects).reports}
    reports: list[Report] = []
    for file in files:
        if isinstance(file, BrokenFile):
            reports.append(broken_file_report(file))
        else:
            reports += filter(None, map(found.get, file.documents))
    if options.output:
        print_data({"items": [report_item(report) for report in reports]}, options.output)
    else:
        print_reports(reports)
    notify(dict.fromkeys([*proposal.state.notices(), *proposal.notices, *source.notices]))
    if not any(report.document.obj for report in reports):
        notify(["the input has no Ray or Kueue object"])
    return int(any(each.severity == "error" for report in reports for each in report.findings))


def _check_usage(options: Options, names: list[str]) -> None:
    if not names:
        raise click.UsageError("name a file or folder with -f, or use -f - for standard input")
    if options.fix and not options.diff and STDIN in names:
        raise click.UsageError("--fix edits files in place; for standard input, use --diff")
    if options.diff and options.output:
        raise click.UsageError("--diff prints a diff, and cannot be used with --output")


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
