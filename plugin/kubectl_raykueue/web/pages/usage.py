"""Who used what, with the table and the charts of `usage -o html`."""

import json
from dataclasses import dataclass

from fastapi import Response

from kubectl_raykueue.cli.usage_keys import KEYS
from kubectl_raykueue.cli.usage_sources import UsageOptions, usage_report
from kubectl_raykueue.printing import usage
from kubectl_raykueue.printing.page import Charts
from kubectl_raykueue.printing.terminal import as_csv
from kubectl_raykueue.sources.source import Source
from kubectl_raykueue.web.visit import BadAddress, Visit
from raykueue.k8s.objects import Obj
from raykueue.text import shown
from raykueue.views.usage_report import Report

_ROWS_SHOWN = 50
_EVERY = 60
_TYPES = {"csv": "text/csv", "json": "application/json", "html": "text/html"}


@dataclass(frozen=True, kw_only=True)
class _Options(UsageOptions):
    recent: Source

    def source(self) -> Source:
        return self.recent


def show(visit: Visit) -> Obj:
    def work_out() -> tuple[Report, list[Charts]]:
        report = _report(visit, "html")
        return report, usage.usage_page(report).charts

    answer = visit.later(("usage", *map(visit.get, ("since", "until", "by"))), work_out, _EVERY)
    report, charts = answer.value or (None, [])
    return {
        "answer": answer,
        "report": report,
        "charts": charts,
        "rows": visit.paged(report.rows if report else [], _ROWS_SHOWN),
        "keys": KEYS,
        "forms": _TYPES,
        "usage": usage,
    }


def download(visit: Visit, form: str) -> Response:
    if form not in _TYPES:
        raise BadAddress(f"usage comes as {', '.join(_TYPES)}, and not as {shown(form)}")
    report = _report(visit, form)
    if form == "csv":
        text = str(as_csv(usage.usage_sheet(report)))
    elif form == "json":
        text = json.dumps(usage.usage_data(report), indent=2) + "\n"
    else:
        text = usage.usage_page(report).html()
    name = f"usage-{report.period.start:%Y-%m-%d}-to-{report.period.end:%Y-%m-%d}.{form}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text, media_type=_TYPES[form], headers=headers)


def _report(visit: Visit, output: str) -> Report:
    board = visit.board
    options = _Options(
        recent=visit.source(),
        connection=board.options.connection,
        snapshot=board.options.snapshot,
        output=output,
        no_headers=False,
        all_namespaces=not board.scope,
        since=visit.get("since", "7d"),
        until=visit.get("until") or None,
        by=visit.get("by", "namespace"),
        log=None,
        prometheus=None,
    )
    return usage_report(options)
