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
    is_fitted = prediction and (prediction.start == "never" or not result.is_refused)
    return {
        "file": printable(document.file),
        "line": document.first_line or None,
        "kind": kind_of(document.obj) or None,
        "namespace": result.namespace or None,
        "name": name_of(document.obj) or None,
        "findings": [
            {
                "rule": each.rule,
                "severity": each.severity,
                "path": dotted(each.path) or None,
                "line": document.line_of(each.path) or None,
                "message": each.message,
            }
            for each in result.findings
        ],
        "defaults": [
            {
                "rule": each.rule,
                "path": dotted(each.path),
                "message": f"raykueue will {each.action}",
            }
            for each in result.changes
        ],
        "localQueue": result.local_queue or None,
        "podSets": [
            {
                "name": each.name,
                "count": each.count,
                "usage": format_amounts(each.usage),
                "flavors": flavors.get(each.name),
            }
            for each in result.pod_sets
        ]
        or None,
        "fit": prediction.start if prediction and is_fitted else None,
        "cause": prediction.cause if prediction and is_fitted else None,
        "message": prediction and prediction.message,
        "expectedStart": start_item(prediction.expected_start if prediction else None),
        "preempts": victim_items(prediction.victims if prediction and is_fitted else ()),
        "alternatives": [
            {
                "message": it.message,
                "localQueue": it.local_queue,
                "podSet": it.pod_set,
                "count": it.pods,
            }
            for it in (prediction.alternatives if prediction else ())
        ],
    }


def print_results(results: Sequence[CheckResult]) -> None:
    for result in results:
        _print_result(result)
        say()
    _print_totals(results)
    severities = [each.severity for result in results for each in result.findings]
    objects = counted(sum(bool(result.document.obj) for result in results), "object")
    totals = (counted(severities.count(severity), severity) for severity in ("error", "warning"))
    say(f"{objects}: {', '.join(totals)}.")


def _print_totals(results: Sequence[CheckResult]) -> None:
    predictions = [each.prediction for each in results if each.prediction and not each.is_refused]
    starts = Counter(each.start for each in predictions if each.start)
    if starts.total() > 1:
        evicted = {victim.workload for each in predictions for victim in each.victims}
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
    for each in result.findings:
        # On one line and unindented, as editors and CI expect of a compiler.
        line = document.line_of(each.path)
        severity = Styled(each.severity, SEVERITY_STYLES[each.severity])
        say(
            f"{document.file}:{line}: " if line else f"{document.file}: ",
            severity,
            f": {each} [{each.rule}]",
        )
    for change in result.changes:
        say(f"  raykueue will {change.action}.")
    if result.pod_sets:
        _print_footprint(result)
    if prediction := result.prediction:
        style = _FIT_STYLES.get(prediction.start or "", "")
        if prediction.start == "never":
            # The error above has the reason.
            say(Styled("  Fit: never.", style))
        elif prediction.start:
            lead = "Fit, once the errors are fixed" if result.is_refused else "Fit"
            say_wrapped(Styled(f"  {lead}: {prediction.start}. ", style), prediction.message, "  ")
        else:
            say_wrapped("  Fit: not known. ", prediction.message, "  ")
        if prediction.expected_start:
            say_wrapped("  ", f"It would start {prediction.expected_start.message}.")
        if prediction.alternatives:
            ways = ", or ".join(
                each.message for each in prediction.alternatives[:_MOST_ALTERNATIVES]
            )
            say_wrapped("  ", f"It would start now {ways}.")


def _print_footprint(result: CheckResult) -> None:
    total = total_usage(each.usage for each in result.pod_sets)
    names = sorted(total, key=lambda name: ("/" in name, name))
    flavors = (result.prediction and result.prediction.flavors) or {}

    def cells(amounts: Mapping[str, int]) -> list[str]:
        return [readable_amount(name, amounts[name]) if name in amounts else "-" for name in names]

    def rows() -> Iterator[list[str]]:
        for each in result.pod_sets:
            chosen = ",".join(sorted(set(flavors.get(each.name, {}).values())))
            yield [f"  {each.name}", str(each.count), *cells(each.usage), chosen]
            if len(each.parts) < 2:
                continue
            for part, sizes in each.parts:
                amounts = {name: to_amount(name, size) for name, size in sizes.items()}
                yield [f"    {part}", "each", *cells(amounts), ""]
        yield ["  total", str(sum(each.count for each in result.pod_sets)), *cells(total), ""]

    Table(["  POD SET", "PODS", *map(str.upper, names), "FLAVOR" if flavors else ""]).print(rows())
