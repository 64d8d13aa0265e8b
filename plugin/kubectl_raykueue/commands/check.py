"""`check`: whether a manifest will be accepted, what it will cost, and whether it will start."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import click

from kubectl_raykueue.cli import changes
from kubectl_raykueue.cli.fixing import fix, preview
from kubectl_raykueue.cli.options import ManifestOptions
from kubectl_raykueue.formats.documents import STDIN, BrokenFile
from kubectl_raykueue.manifests.applying import apply
from kubectl_raykueue.manifests.check_results import CheckResult, broken_file_result
from kubectl_raykueue.printing.check import print_results, result_item
from kubectl_raykueue.printing.sarif import sarif_log
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.sources.files import ManifestFile, read_files
from raykueue.rules.review import waivers_in
from raykueue.state.sight import unseen_by, waiting_pod_sets


@dataclass(frozen=True, kw_only=True)
class Options(ManifestOptions):
    more_files: Sequence[str]
    fix: bool
    diff: bool
    strict: bool
    waive: Sequence[str]


def run(options: Options) -> int:
    names = [*options.files, *options.more_files]
    _check_usage(options, names)
    files = read_files(names, recursive=options.recursive, notify=lambda notice: notify([notice]))
    if options.diff:
        return preview(files)
    is_left = False
    if options.fix:
        files, is_left = fix(files)
    source = options.source()
    documents = [
        document for file in files if isinstance(file, ManifestFile) for document in file.documents
    ]
    state = source.state(changes.submission_needs(options, source, documents))
    proposal = changes.propose(options, source, state, documents)
    checked = {result.document: result for result in apply(proposal, with_starts=True).results}
    results: list[CheckResult] = []
    for file in files:
        if isinstance(file, BrokenFile):
            results.append(broken_file_result(file))
        else:
            results += filter(None, map(checked.get, file.documents))
    waived = waivers_in(*options.waive)
    for result in results:
        result.waive(waived)
    if options.output == "sarif":
        print_data(sarif_log(results), "json")
    elif options.output:
        print_data({"items": [result_item(result) for result in results]}, options.output)
    else:
        print_results(results)
    charged = [pod_set for result in results for pod_set in result.pod_sets]
    hidden = unseen_by(proposal.state, chain(charged, waiting_pod_sets(proposal.state)))
    notify(dict.fromkeys([*hidden, *proposal.notices, *source.notices]))
    if not any(result.document.obj for result in results):
        notify(["the input has no Ray or Kueue object, and no work that Kueue queues"])
    return int(
        is_left
        or any(result.findings if options.strict else result.has_errors for result in results)
    )


def _check_usage(options: Options, names: list[str]) -> None:
    if not names:
        raise click.UsageError("name a file or folder with -f, or use -f - for standard input")
    if options.fix and not options.diff and STDIN in names:
        raise click.UsageError("--fix edits files in place; for standard input, use --diff")
    if options.diff and options.output:
        raise click.UsageError("--diff prints a diff, and cannot be used with --output")
