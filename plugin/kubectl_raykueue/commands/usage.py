"""`usage` tells who used what."""

import click

from kubectl_raykueue.cli.usage_sources import UsageOptions, usage_report
from kubectl_raykueue.printing.usage import print_usage
from raykueue.views.usage_report import Key

Options = UsageOptions


def run(options: Options) -> int:
    if options.log and options.prometheus:
        raise click.UsageError("--log and --prometheus cannot be used together")
    unmeasured = [key for key in options.keys if key in (Key.USER, Key.JOB)]
    if options.prometheus and unmeasured:
        key = unmeasured[0]
        raise click.UsageError(f"no metric names a {key}; leave out --prometheus for --by {key}")
    print_usage(usage_report(options), options.output, with_headers=not options.no_headers)
    return 0
