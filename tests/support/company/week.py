"""The company's last week, as its monitor would have kept it."""

import random
import uuid
from datetime import timedelta

from sqlalchemy import delete, insert

from raykueue.forecast.replaying.traces import TracedJob
from raykueue.history.efficiency import Efficiency, GpuSample, PodSample, Sample
from raykueue.history.quota import Quota
from raykueue.history.records import KeptOutput, Moment, WorkRecord
from raykueue.history.runs import Held, Run
from raykueue_monitor.store import news, spans, tables, writing
from raykueue_monitor.store.database import Database
from tests.support.company.today import JOBS, TEAMS

MINUTES = 7 * 24 * 60
_NAMES = {
    "vision": ("detect", "segment", "pose", "ocr", "distill"),
    "language": ("finetune", "eval", "tokenize", "align"),
    "search": ("embed", "rank", "index"),
    "ads": ("ctr", "bids", "audience"),
}
_TRACEBACK = (
    "Traceback (most recent call last):",
    '  File "<string>", line 1, in <module>',
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.50 GiB",
)
_GIB = 2**30


def fill(address, now):
    week, database = _Week(now), Database(address)
    quotas = [
        *(
            Quota("ClusterQueue", name, it.cohort, {it.flavor: it.gpus})
            for name, it in TEAMS.items()
        ),
        *(Quota("Cohort", name, "company", {}) for name in ("research", "product")),
        Quota("Cohort", "company", "", {}),
    ]
    began = week.ago(MINUTES + 60)
    told = [news.Listed(began, True, set(), set()), news.QuotasSeen(began, quotas)]
    for team in TEAMS:
        week.add_team(team)
    with database.writing() as connection:
        for each in (*told, *week.news):
            writing.write(connection, each)
        connection.execute(insert(tables.spans), week.spans)
    database.close()


def close_gap(address):
    """A new monitor takes the week for a time that nobody saw. Return whether it has done so."""
    database = Database(address)
    with database.writing() as connection:
        closed = connection.execute(delete(tables.gaps).where(tables.gaps.c.began > 0)).rowcount
    database.close()
    return closed


class _Week:
    def __init__(self, now):
        self._now = now
        self._chance = random.Random(7)
        self.news, self.spans = [], []

    def ago(self, minutes):
        return self._now - timedelta(minutes=minutes)

    def add_team(self, name):
        """Jobs start as soon as there is room beside those that are still there today."""
        chance, team = self._chance, TEAMS[name]
        used = [0] * (MINUTES + 1)

        def take(gpus, start, end):
            used[end:start] = (count + gpus for count in used[end:start])

        for job in (each for each in JOBS if each.team == name):
            if job.admitted:
                take(job.gpus, job.admitted, 0)
                if not job.has_no_image:
                    self._add_samples(job)
            if job.lost:
                take(job.gpus, *job.lost[:2])
                self._add_lost_run(job)
        created, most = MINUTES, team.gpus + team.may_borrow // 2
        while created > 0:
            gpus, length = chance.choice((2, 2, 4, 4, 8)), chance.randrange(40, 200)
            starts = range(created, max(length + 2, created - 150), -5)
            fitting = (at for at in starts if max(used[at - length : at]) + gpus <= most)
            if start := next(fitting, None):
                take(gpus, start, start - length)
                self._add_job(name, gpus, created, start, start - length)
            # Less comes by night, and less from the smaller teams.
            is_night = created % 1440 > 900
            created -= round(chance.expovariate(team.gpus / (2400 if is_night else 550))) + 1

    def _add_job(self, team, gpus, created, start, end):
        chance = self._chance
        uid = str(uuid.UUID(int=chance.getrandbits(128)))
        name, user = f"{chance.choice(_NAMES[team])}-{uid[:4]}", chance.choice(TEAMS[team].users)
        has_failed = chance.random() < 0.12
        ending = {"finished_at": self.ago(end), "deleted_at": self.ago(end - 1)}
        if has_failed:
            ending |= {"cause": "JobFailed", "verdict": "change-job", "output": _TRACEBACK}
            ending |= {"message": f"Its program failed: {_TRACEBACK[-1]}"}
            output = "\n".join(("Loading the data", "Building the model", *_TRACEBACK))
            kept = KeptOutput(f"job {name}, from Ray", self.ago(end), output)
            self.news.append(news.OutputSeen(uid, kept))
        state = "Failed" if has_failed else "Finished"
        names = uid, "RayJob", team, name, self.ago(created), state, user, "main", team
        self.news += (
            news.JobSeen(WorkRecord(*names, wants_gpus=True, **ending)),
            news.StepSeen(uid, "admitted", Moment(self.ago(start), "Admitted")),
        )
        run = self._run(uid, team, name, user, gpus, created, start, end)
        submit, duration = self.ago(created).timestamp(), 60 * (start - end)
        cells = TracedJob(name, team, "main", submit, duration, 100, gpus // 2, 2, 8000).cells
        self.news.append(news.Traced(uid, "RayJob", team, state, self.ago(created), cells))
        seconds = gpus * 60 * (start - end)
        computed = seconds * chance.uniform(0.45, 0.95)
        measured = {"measured_gpu_seconds": seconds, "computed_gpu_seconds": computed}
        self.spans.append(spans.row_of(uid, run) | measured)

    def _add_lost_run(self, job):
        start, end, _ = job.lost
        run = self._run(job.uid, job.team, job.name, job.user, job.gpus, job.created, start, end)
        self.spans.append(spans.row_of(job.workload_uid, run._replace(was_preempted=True)))
        self.news.append(news.StepSeen(job.uid, "admitted", Moment(self.ago(start), "Admitted")))

    def _run(self, uid, team, name, user, gpus, created, start, end):
        held = {TEAMS[team].flavor: Held(gpus, 4000 * gpus + 2000)}
        run = Run(
            uid, team, team, user, self.ago(start), self.ago(end), held, 60 * (created - start)
        )
        return run._replace(kind="RayJob", name=name, is_idle=False, starting_seconds=90)

    def _add_samples(self, job):
        summary, each = Efficiency(), job.gpus // len(job.nodes)
        gpus = [
            GpuSample(str(n), job.load, job.load * _GIB * 7 // 10, 80 * _GIB) for n in range(each)
        ]
        cores = 3 * each if job.load else 0.02
        pods = [PodSample(name, "workers", gpus, cores, 6 * _GIB, 4 * each) for name in job.workers]
        for minute in range(min(60, job.admitted - 2), 0, -1):
            at, since = self.ago(minute), self.ago(minute + 2)
            reserved = job.gpus if job.load else 0
            summary = summary.plus(Sample(at, since, job.gpus, reserved, pods, bool(job.load)))
        record = WorkRecord(
            job.uid, job.kind, job.team, job.name, self.ago(job.created), "Admitted"
        )
        self.news += news.JobSeen(record), news.Sampled(job.uid, summary)
