import random
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from raykueue.history.efficiency import MOST_GPUS, Efficiency, GpuSample, PodSample, Quiet, Sample

START = datetime(2026, 1, 1, tzinfo=UTC)


def at(minute):
    return START + timedelta(minutes=minute)


def sample(minute, *loads, pod="worker", group="gpu", held=None):
    gpus = [GpuSample(str(index), load, minute, 80) for index, load in enumerate(loads)]
    pods = [PodSample(pod, group, gpus, 0.5, 100 - minute, 4.0, 400)]
    return Sample(at(minute), at(minute - 3), held or len(loads), 2.0, pods)


def summed(*samples):
    summary = Efficiency()
    for each in samples:
        summary = summary.plus(each)
    return summary


def test_utilisation_is_a_mean_and_memory_a_peak():
    summary = summed(sample(0, 80, 0), sample(1, 100, 0), sample(2, 90, 0))
    assert (summary.samples, summary.seconds, summary.utilization.mean) == (3, 120, 45)
    assert (summary.measured_gpu_seconds, summary.computed_gpu_seconds) == (240, 114)
    assert [(gpu.utilization.mean, gpu.peak_memory, gpu.quiet) for gpu in summary.gpus] == [
        (90, 2, None),
        (0, 2, Quiet(START, 3)),
    ]
    [group] = summary.groups
    assert (group.cpu.mean, group.peak_memory, group.memory_request) == (0.5, 100, 400)


def test_what_was_not_measured_is_unknown():
    summary = summed(sample(0, None), sample(1, None))
    assert (summary.held_gpu_seconds, summary.measured_gpu_seconds) == (60, 0)
    assert (summary.utilization.mean, summary.wasted_gpu_seconds, summary.quiet) == (None,) * 3


@pytest.mark.parametrize(
    ("samples", "quiet"),
    [
        ([sample(0, 0, 0), sample(1, 0, 0)], Quiet(START, 2)),
        ([sample(0, 0, 0), sample(1, 0, 1), sample(2, 0, 0)], Quiet(at(2))),
        ([sample(0, 0, 0), sample(1, 0, None), sample(2, 0, 0)], Quiet(at(2))),
        ([sample(0, 0, 0), sample(9, 0, 0)], Quiet(at(9))),
        ([sample(0, 0, held=2)], None),
        ([sample(0)], None),
    ],
)
def test_a_job_is_quiet_only_while_every_gpu_is_seen_to_be(samples, quiet):
    assert summed(*samples).quiet == quiet


def test_a_break_and_a_repeated_sample_add_no_time():
    summary = summed(sample(0, 50), sample(1, 50), sample(1, 0), sample(60, 50), sample(61, 50))
    assert (summary.samples, summary.seconds, summary.utilization.mean) == (4, 120, 50)


def test_it_stays_small_and_can_be_stored_at_any_point():
    chance = random.Random(1)
    summary = stored = Efficiency()
    for minute in range(400):
        loads = [chance.choice([None, 0, 37]) for _ in range(8)]
        each = sample(minute, *loads, pod=f"pod-{minute // 2}", group=f"group-{minute // 2}")
        summary = summary.plus(each)
        stored = msgspec.json.decode(msgspec.json.encode(stored.plus(each)), type=Efficiency)
    assert stored == summary
    assert (len(summary.gpus), len(summary.current_gpus)) == (MOST_GPUS, 8)
    assert len(msgspec.json.encode(summary)) < 64_000
