"""The monitor's settings for what it measures, and for what counts as idle."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from raykueue.client.prometheus import Prometheus
from raykueue.errors import RaykueueError
from raykueue.k8s.durations import parse_duration
from raykueue.k8s.quantities import NANO, BadQuantity, format_nanos, parse_nanos
from raykueue.ray.runtime.heads import QUIET_CPU
from raykueue.server_cli import parsed_by, setting

_PROMETHEUS_SECONDS = 20


def _cores(text: str) -> float:
    try:
        nanos = parse_nanos(text)
    except BadQuantity:
        nanos = 0
    if nanos <= 0:
        raise RaykueueError(f"{text!r} is not an amount of CPU above 0, such as 300m or 2")
    return nanos / NANO


def _extension(text: str) -> timedelta:
    seconds = parse_duration(text)
    if seconds is None or (seconds and text.isdecimal()):
        raise RaykueueError(f"{text!r} is not a duration with a unit, such as 8h or 3d")
    return timedelta(seconds=seconds)


def _prometheus(url: str) -> Prometheus:
    return Prometheus(url, seconds=_PROMETHEUS_SECONDS)


def sampling_settings(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        setting(
            "--prometheus",
            metavar="URL",
            callback=parsed_by(_prometheus),
            help="A Prometheus that has dcgm-exporter's metrics, for work that is not Ray's.",
        ),
        setting(
            "--max-idle-extension",
            default="24h",
            callback=parsed_by(_extension),
            help="How long past its idle timeout an owner may keep a RayCluster.",
        ),
        setting(
            "--quiet-cpu",
            default=format_nanos(round(QUIET_CPU * NANO)),
            callback=parsed_by(_cores),
            help="The most CPU that each pod of an idle cluster may use.",
        ),
    ):
        command = option(command)
    return command
