"""The monitor's summaries, and the metrics that are made of them."""

from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.watch.follower import Change, Review
from raykueue_monitor import sampler
from tests.support.sampled import MINUTE, Sampled


def gpu_metrics(job):
    samples = (each for family in job.metrics.collect() for each in family.samples)
    return {
        each.name.removeprefix("raykueue_"): each.value for each in samples if "gpu" in each.name
    }


def delete(job):
    job.sampler.take(Review(Diagnoser(job.state), [Change(job.row, None)], set()))


def test_the_metrics_count_what_computed_and_what_is_unused():
    job = Sampled("backlog")
    job.look([90], [0], times=11)
    assert {
        "gpu_measured_seconds_total": 1200,
        "gpu_computed_seconds_total": 540,
        "unused_gpus": 1,
    }.items() <= gpu_metrics(job).items()
    delete(job)
    assert "unused_gpus" not in gpu_metrics(job)


def test_a_cluster_in_which_ray_runs_nothing_is_left_to_the_other_alert():
    job = Sampled("fresh")
    job.look(times=11)
    assert (job.summary.samples, "unused_gpus" in gpu_metrics(job)) == (11, False)


def test_a_restored_summary_goes_on_and_the_time_between_is_not_counted():
    first, second = Sampled("backlog"), Sampled("backlog")
    first.look([50], [50], times=4)
    second.cluster, second.workload = first.cluster, first.workload
    second.now = first.now + 60 * MINUTE
    second.sampler.restore(first.cluster["metadata"]["uid"], first.summary)
    second.look([100], [100], times=4)
    summary = second.summary
    assert (summary.samples, summary.seconds, summary.utilization.mean) == (8, 360, 75)
    assert gpu_metrics(second)["gpu_measured_seconds_total"] == 360


def test_a_summary_outlives_its_work_for_a_while(monkeypatch):
    job = Sampled("backlog")
    job.look()
    delete(job)
    job.sampler.look(job.now)
    assert job.summary.samples == 1
    monkeypatch.setattr(sampler, "_KEPT_SECONDS", -1)
    job.sampler.look(job.now)
    assert job.summary is None
