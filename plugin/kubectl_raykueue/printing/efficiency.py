"""The answer of `efficiency`, as data, as a table, and for one job."""

from collections.abc import Iterator, Sequence

from kubectl_raykueue.printing.figures import hours, length_of
from kubectl_raykueue.printing.terminal import (
    Styled,
    is_data,
    print_data,
    print_table,
    say,
    say_wrapped,
)
from kubectl_raykueue.printing.work import NONE, kubectl_names
from raykueue.diagnosis.waste import computing_gpus, gpus_in_words, look_in_words, measured_gpus
from raykueue.history.efficiency import FEWEST_SAMPLES, Efficiency, GpuUse, GroupUse
from raykueue.k8s.objects import Obj
from raykueue.k8s.quantities import readable_amount
from raykueue.text import age, listed, timestamp
from raykueue.views.efficiency import Against, Basis, JobUse

_UNKNOWN = "?"
_SOURCES = {
    Basis.MONITOR: "the monitor",
    Basis.RAY: "Ray",
    Basis.PROMETHEUS: "dcgm-exporter",
}


def print_efficiency(
    uses: Sequence[JobUse],
    output: str | None,
    *,
    in_detail: bool,
    with_namespace: bool,
    with_headers: bool,
) -> None:
    if is_data(output):
        print_data({"items": list(map(use_item, uses))}, output, with_headers=with_headers)
    elif output == "name":
        for name in (name for use in uses for name in kubectl_names(use.work)):
            say(name)
    else:
        rows = [_cells(use, with_namespace=with_namespace) for use in uses]
        print_table(rows, with_headers=with_headers)
        if with_headers and in_detail:
            for use in uses:
                _print_details(use)
        elif with_headers:
            _print_findings(uses)


def gaps_in_words(uses: Sequence[JobUse]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for use in uses:
        if use.gap:
            by_reason.setdefault(use.gap, []).append(str(use.work.identity))
    for reason, names in by_reason.items():
        yield f"not all is measured for {listed(names, 5)}, as {reason}"
    brief = [use.summary for use in uses if 0 < use.summary.samples < FEWEST_SAMPLES]
    if brief:
        longest = max(brief, key=lambda summary: (summary.samples, summary.seconds))
        yield (
            f"a look of {look_in_words(longest)} is too short to judge by; advice takes "
            f"{FEWEST_SAMPLES}, from the monitor or with --samples {FEWEST_SAMPLES}"
        )


def use_item(use: JobUse) -> Obj:
    summary, workload = use.summary, use.work.workload
    return use.work.identity._asdict() | {
        "clusterQueue": (workload and workload.admitting_queue) or None,
        "submittedBy": use.work.submitter or None,
        **figures_item(use),
        "devices": [_device_item(gpu, summary) for gpu in summary.gpus],
        "groups": list(map(_group_item, summary.groups)),
    }


def figures_item(use: JobUse) -> Obj:
    summary = use.summary
    return {
        "gpus": {
            "held": use.held_gpus,
            "reserved": summary.reserved_gpus,
            "utilization": _rounded(summary.utilization.mean, 1),
            "measured": len(measured_gpus(summary)),
            "computing": computing_gpus(summary),
            "peakMemoryBytes": use.gpu_memory.used,
            "totalMemoryBytes": use.gpu_memory.requested,
        },
        "cpu": {"mean": _rounded(use.cpu.used, 3), "requested": use.cpu.requested},
        "memory": {"peakBytes": use.memory.used, "requestedBytes": use.memory.requested},
        "wastedGpuHours": _rounded(use.wasted_gpu_hours, 4),
        "source": use.basis,
        "samples": summary.samples,
        "seconds": round(summary.seconds),
        "sampledAt": timestamp(summary.last_at),
        "advice": [{"code": advice.waste, "message": str(advice)} for advice in use.advice],
        "unmeasured": use.gap or None,
    }


def _device_item(gpu: GpuUse, summary: Efficiency) -> Obj:
    return {
        "pod": gpu.pod,
        "index": gpu.device,
        "isCurrent": gpu.last_at == summary.last_at,
        "samples": gpu.utilization.count,
        "utilization": _rounded(gpu.utilization.mean, 1),
        "peakMemoryBytes": gpu.peak_memory,
        "totalMemoryBytes": gpu.memory_total,
        "quietSince": timestamp(gpu.quiet.since) if gpu.quiet else None,
    }


def _group_item(group: GroupUse) -> Obj:
    return {
        "name": group.name,
        "pods": group.pods,
        "cpu": {"mean": _rounded(group.cpu.mean, 3), "requested": group.cpu_request},
        "memory": {"peakBytes": group.peak_memory, "requestedBytes": group.memory_request},
    }


def _cells(use: JobUse, *, with_namespace: bool) -> dict[str, str]:
    work, summary = use.work, use.summary
    reserved, computing, wasted = (
        summary.reserved_gpus,
        computing_gpus(summary),
        use.wasted_gpu_hours,
    )
    measured = len(measured_gpus(summary))
    part = f"({measured}/{use.held_gpus})" if 0 < measured < use.held_gpus else ""
    of_gpus = {
        "RESERVED": NONE if not work.is_ray else _UNKNOWN if reserved is None else f"{reserved:g}",
        "COMPUTING": _UNKNOWN if computing is None else f"{'>=' if part else ''}{computing}",
        "GPU-USE": _percent(summary.utilization.mean) + part,
        "GPU-MEMORY": _sizes(use.gpu_memory),
        "WASTED-GPU-HOURS": _hours(wasted),
    }
    return ({"NAMESPACE": work.namespace} if with_namespace else {}) | {
        "KIND": work.kind,
        "NAME": work.name,
        "GPUS": str(use.held_gpus),
        **(of_gpus if use.held_gpus else dict.fromkeys(of_gpus, NONE)),
        "CPU": _cores(use.cpu),
        "MEMORY": _sizes(use.memory),
        "OVER": length_of(round(summary.seconds)) if summary.samples else NONE,
    }


def _print_findings(uses: Sequence[JobUse]) -> None:
    lines = [(use, text) for use in uses if (text := _findings(use))]
    if lines:
        say()
    for use, text in lines:
        say_wrapped("", f"{use.work.identity}: {text}", "  ")


def _findings(use: JobUse) -> str:
    if use.advice:
        return use.advice[0].finding
    computing = computing_gpus(use.summary)
    has_one_at_zero = computing is not None and computing < len(measured_gpus(use.summary))
    return gpus_in_words(use.summary) if has_one_at_zero else ""


def _print_details(use: JobUse) -> None:
    summary = use.summary
    if not (use.basis and summary.last_at):
        return
    say()
    heading = f"{use.work.identity}, from {_SOURCES[use.basis]} ({look_in_words(summary)}):"
    say(Styled(heading, "bold"))
    gpus = [
        {
            "POD": gpu.pod,
            "GPU": gpu.device,
            "MEAN-USE": _percent(gpu.utilization.mean),
            "PEAK-MEMORY": _sizes(Against(gpu.peak_memory, gpu.memory_total)),
            "AT-0-FOR": age(gpu.quiet.since, gpu.last_at) if gpu.quiet else NONE,
        }
        for gpu in summary.current_gpus
    ]
    groups = [
        {
            "GROUP": group.name,
            "PODS": str(group.pods),
            "MEAN-CPU": _cores(Against(group.cpu.mean, group.cpu_request)),
            "PEAK-MEMORY": _sizes(Against(group.peak_memory, group.memory_request)),
        }
        for group in summary.groups
        if group.samples
    ]
    for rows in filter(None, (gpus, groups)):
        say()
        print_table(rows)
    if paragraphs := list(map(str, use.advice)) or list(filter(None, [_findings(use)])):
        say()
    for paragraph in paragraphs:
        say_wrapped("", paragraph)


def _hours(value: float | None) -> str:
    if value is None:
        return _UNKNOWN
    return "<0.01" if 0 < value < 0.01 else hours(value)


def _percent(value: float | None) -> str:
    if value is None:
        return _UNKNOWN
    return "<1%" if 0 < value < 1 else f"{value:.0f}%"


def _cores(figures: Against) -> str:
    used, requested = (_UNKNOWN if each is None else f"{round(each, 2):g}" for each in figures)
    return _UNKNOWN if used == requested == _UNKNOWN else f"{used}/{requested}"


def _sizes(figures: Against) -> str:
    used, requested = (
        _UNKNOWN if each is None else readable_amount("memory", int(each)) for each in figures
    )
    return _UNKNOWN if used == requested == _UNKNOWN else f"{used}/{requested}"


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
