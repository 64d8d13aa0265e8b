"""One RayCluster that is asked over and over, with no server, as the monitor would see it."""

import re
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.k8s.history_api import item_of
from raykueue.k8s.resources import EFFICIENCIES
from raykueue.state.work import joined_work
from raykueue.text import timestamp
from raykueue.watch.follower import Change, Review
from raykueue_monitor.metrics import Metrics
from raykueue_monitor.sampler import Sampler
from tests.support import ray_replies
from tests.support import scenes as s
from tests.support.states import KINDS, state_of

START = datetime(2027, 6, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


class Sampled:
    """Its head and its worker were given one GPU each. Each look is a minute after the last."""

    def __init__(self, scene="fresh", name="nb", **requests):
        self.scene, self.name = scene, name
        self.cluster, self.workload = ray_replies.running_cluster(name)
        self.pods = [
            ray_replies.ray_pod(self.cluster, f"{name}-{role}", **requests)
            for role in ("head", "worker")
        ]
        self.set_up = [*s.basics(), *s.team("lab", 8)]
        self.now = START
        self.skew = timedelta()
        self.report = None
        self.metrics = Metrics(lambda: True)
        self.sampler = Sampler(self.metrics, MINUTE, 0.3, None)

    @property
    def objects(self):
        return [self.cluster, self.workload, *self.pods, self.report]

    @property
    def summary(self):
        return self.sampler.summary_of(self.cluster["metadata"]["uid"])

    def look(self, head=(0,), worker=(0,), *, times=1, more=None, **fields):
        """`fields` go into the worker's entry of the summary, and `more` has other replies."""
        for _ in range(times):
            self.now += MINUTE
            clock = (self.now + self.skew).timestamp()
            said = ray_replies.replies(self.scene)
            for path, body in said.items():
                body = re.sub(
                    rb'(?<="time": )[0-9.]+|(?<="timestamp": )[0-9.]+', b"%f" % clock, body
                )
                said[path] = re.sub(rb"(?<=Autoscaler status: )[-0-9]+", b"%d" % clock, body)
            worker_entry = ray_replies.node(f"{self.name}-worker", clock, *worker)
            said[ray_replies.SUMMARY] = ray_replies.summary(
                ray_replies.node(f"{self.name}-head", clock, *head), worker_entry | fields
            )
            said |= more or {}
            self.report = ray_replies.report_of(self.cluster, said, self.now, self.report)
            self.state = replace(
                state_of([*self.set_up, *self.objects]),
                taken_at=self.now,
                own_efficiencies=self.sampler.summaries(),
            )
            diagnoser = Diagnoser(self.state)
            self.row = diagnoser.diagnose(joined_work(self.state, None)[0])
            self.sampler.take(Review(diagnoser, [Change(None, self.row)], set()))
        return self.row


def save(path, *every, with_summaries=True):
    """Write a snapshot of those clusters, as of the first one's last look."""
    items = [*every[0].set_up, *(obj for each in every for obj in each.objects)]
    if with_summaries:
        items += (
            item_of(EFFICIENCIES, "lab", each.cluster["metadata"]["uid"], each.summary)
            for each in every
        )
    header = {"format": 1, "capturedAt": timestamp(every[0].now), "kinds": KINDS}
    path.write_bytes(msgspec.json.encode({"kind": "List", "raykueue": header, "items": items}))
    return path
