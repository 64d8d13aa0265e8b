"""The findings of `check` as SARIF 2.1.0, which code scanning reads."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from kubectl_raykueue.manifests.check_results import CheckResult
from raykueue import __version__
from raykueue.k8s.objects import Obj, describe, kind_of
from raykueue.rules.review import Finding, Judge

_RULES: dict[str, str] = {
    Judge.INPUT: "The API server would refuse it, or read it otherwise than it was meant.",
    Judge.KUEUE: "Kueue would refuse it.",
    Judge.KUBERAY: "KubeRay would refuse it.",
    Judge.SETUP: "It is valid, and does not do what it seems to.",
    Judge.FIT: "It would never start, or the forecast has a doubt.",
}


def sarif_log(reports: Sequence[CheckResult]) -> Obj:
    results = [_result(report, finding) for report in reports for finding in report.findings]
    rules = [
        {"id": name, "shortDescription": {"text": _RULES.get(name, f"The webhook's rule {name}.")}}
        for name in sorted({result["ruleId"] for result in results})
    ]
    driver = {"name": "raykueue", "version": __version__, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _result(report: CheckResult, finding: Finding) -> Obj:
    document = report.document
    path = Path(report.document.file)
    # Code scanning finds a file by its path from the root of the checkout.
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    text = f"{describe(document.obj)}: {finding}" if kind_of(document.obj) else str(finding)
    place = {
        "artifactLocation": {"uri": uri},
        "region": {"startLine": document.line_of(finding.path) or 1},
    }
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        # Unescaped, `[text](address)` would be shown as a link.
        "message": {"text": text.replace("](", "]\\(")},
        "locations": [{"physicalLocation": place}],
    }
