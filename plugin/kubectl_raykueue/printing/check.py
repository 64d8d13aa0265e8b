"""The answer of `check`, as data and as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from kubectl_raykueue.manifests.check_results import CheckResult
from kubectl_raykueue.printing.terminal import SEVERITY_STYLES, Styled, Table, say, say_wrapped
from kubectl_raykueue.printing.why import victim_items
from kubectl_raykueue.printing.work import start_item
from raykueue.forecast.forecaster import Start
from raykueue.k8s.objects import Obj, display_name, dotted, kind_of, name_of
from raykueue.k8s.quantities import format_amounts, readable_amount, to_amount
from raykueue.kueue.pod_sets import total_usage
from raykueue.text import counted, printable

_FIT_STYLES = {"now": "green", "wait": "yellow", "never": "red"}
_MOST_ALTERNATIVES = 4


def result_item(result: CheckResult) -> Obj:
    document, prediction = result.document, result.prediction
    flavors = (prediction and prediction.flavors) or {}
    # What is refused is never queued, though it may still be known never to fit.
    is_fitted = prediction and (prediction.start == Start.NEVER or not result.is_refused)
    return {
        "file": printable(document.file),
        "line": document.first_line or None,
        "kind": kind_of(document.obj) or None,
        "namespace": result.namespace or None,
        "name": name_of(document.obj) or None,
        "findings": [
            {
                "rule": finding.rule,
                "name": finding.name,
                "severity": finding.severity,
                "path": dotted(finding.path) or None,
                "line": document.line_of(finding.path) or None,
                "message": finding.message,
            }
            for finding in result.findings
        ],
        "defaults": [
            {
                "rule": change.rule,
                "path": dotted(change.path),
                "message": f"raykueue will {change.action}",
            }
            for change in result.changes
        ],
        "localQueue": result.local_queue or None,
        "podSets": [
            {
                "name": pod_set.name,
                "count": pod_set.count,
                "usage": format_amounts(pod_set.usage),
                "flavors": flavors.get(pod_set.name),
            }
            for pod_set in result.pod_sets
        ]
        or None,
        "workloads": result.replicas if result.pod_sets else None,
        "podGroup": result.pod_group or None,
        "replicas": prediction.replicas._asdict() if prediction and prediction.replicas else None,
        "fit": prediction.start if prediction and is_fitted else None,
        "cause": prediction.cause if prediction and is_fitted else None,
        "message": prediction and prediction.message,
        "expectedStart": start_item(prediction.expected_start if prediction else None),
        "preempts": victim_items(prediction.victims if prediction and is_fitted else ()),
        "alternatives": [
            {
                "message": alternative.message,
                "localQueue": alternative.local_queue,
                "podSet": alternative.pod_set,
                "count": alternative.pods,
            }
            for alternative in (prediction.alternatives if prediction else ())
        ],
    }


def print_results(results: Sequence[CheckResult]) -> None:
    for result in results:
        _print_result(result)
        say()
    _print_totals(results)
    severities = [finding.severity for result in results for finding in result.findings]
    objects = counted(sum(bool(result.document.obj) for result in results), "object")
    totals = (counted(severities.count(severity), severity) for severity in ("error", "warning"))
    say(f"{objects}: {', '.join(totals)}.")


def _print_totals(results: Sequence[CheckResult]) -> None:
    predictions = [
        result.prediction for result in results if result.prediction and not result.is_refused
    ]
    starts = Counter(prediction.start for prediction in predictions if prediction.start)
    if starts.total() > 1:
        evicted = {victim.workload for prediction in predictions for victim in prediction.victims}
        never = f", {starts[Start.NEVER]} never start" if starts[Start.NEVER] else ""
        cost = f", and {counted(len(evicted), 'job')} would be evicted" if evicted else ""
        say(
            f"Submitted in this order, {starts[Start.NOW]} start, "
            f"{starts[Start.WAIT]} wait{never}{cost}."
        )


def _print_result(result: CheckResult) -> None:
    document = result.document
    if kind_of(document.obj):
        where = f"{result.namespace}/" if result.namespace else ""
        title = Styled(f"{kind_of(document.obj)} {where}{display_name(document.obj)}", "bold")
        say(title, f" ({document.file}:{document.first_line})")
    for finding in result.findings:
        # On one line and unindented, as editors and CI expect of a compiler.
        line = document.line_of(finding.path)
        severity = Styled(finding.severity, SEVERITY_STYLES[finding.severity])
        say(
            f"{document.file}:{line}: " if line else f"{document.file}: ",
            severity,
            f": {finding} [{finding.name if finding.severity == 'warning' else finding.rule}]",
        )
    for change in result.changes:
        say(f"  raykueue will {change.action}.")
    if result.pod_group and result.pod_sets:
        say(f"  Kueue queues it with the rest of pod group {result.pod_group}, as one:")
    if result.pod_sets and result.replicas > 1:
        say(f"  Kueue queues each of its {result.replicas} replicas by itself, as:")
    if result.pod_sets:
        _print_footprint(result)
    if prediction := result.prediction:
        style = _FIT_STYLES.get(prediction.start or "", "")
        if prediction.start == Start.NEVER:
            # The finding above has the reason.
            is_partial = prediction.replicas and prediction.replicas.starting
            say(Styled(f"  Fit: never{' in full' if is_partial else ''}.", style))
        elif prediction.start:
            lead = "Fit, once the errors are fixed" if result.is_refused else "Fit"
            say_wrapped(Styled(f"  {lead}: {prediction.start}. ", style), prediction.message, "  ")
        else:
            say_wrapped("  Fit: not known. ", prediction.message, "  ")
        if prediction.expected_start:
            who = "The next replica" if prediction.replicas else "It"
            say_wrapped("  ", f"{who} would start {prediction.expected_start.message}.")
        if prediction.alternatives:
            ways = ", or ".join(
                alternative.message for alternative in prediction.alternatives[:_MOST_ALTERNATIVES]
            )
            say_wrapped("  ", f"It would start now {ways}.")


def _print_footprint(result: CheckResult) -> None:
    total = total_usage(pod_set.usage for pod_set in result.pod_sets)
    names = sorted(total, key=lambda name: ("/" in name, name))
    flavors = (result.prediction and result.prediction.flavors) or {}

    def cells(amounts: Mapping[str, int]) -> list[str]:
        return [readable_amount(name, amounts[name]) if name in amounts else "-" for name in names]

    def rows() -> Iterator[list[str]]:
        for pod_set in result.pod_sets:
            chosen = ",".join(sorted(set(flavors.get(pod_set.name, {}).values())))
            yield [f"  {pod_set.name}", str(pod_set.count), *cells(pod_set.usage), chosen]
            if len(pod_set.parts) < 2:
                continue
            for part, sizes in pod_set.parts:
                amounts = {name: to_amount(name, size) for name, size in sizes.items()}
                yield [f"    {part}", "each", *cells(amounts), ""]
        yield ["  total", str(sum(pod_set.count for pod_set in result.pod_sets)), *cells(total), ""]

    Table(["  POD SET", "PODS", *map(str.upper, names), "FLAVOR" if flavors else ""]).print(rows())
