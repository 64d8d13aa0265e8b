"""Why some figures of usage may not be exact."""

from collections.abc import Collection, Iterable, Iterator

from raykueue.history.job_counts import JobCounts
from raykueue.history.runs import Run
from raykueue.text import counted, listed


class Doubts:
    """What the runs of a Workload's status or of a log leave open, noted as they pass."""

    def __init__(self, namespace: str | None) -> None:
        self._namespace = namespace
        self._only_last, self._undated = JobCounts(), JobCounts()
        self._shrunk, self._forgotten = JobCounts(), JobCounts()
        self._may_have_more_gpus = False

    def noting(self, runs: Iterable[Run]) -> Iterator[Run]:
        for run in runs:
            if self._namespace in (None, run.namespace):
                job = hash(run.job)
                if run.window and run.start != run.end:
                    self._undated.add(job)
                if run.least_held is not None:
                    self._shrunk.add(job)
                if run.is_partial:
                    (self._forgotten if run.window else self._only_last).add(job)
                self._may_have_more_gpus |= run.may_have_more_gpus
            yield run

    @property
    def partly_known(self) -> int:
        """How many jobs have a run that is dated, and that may not be all that they held."""
        return self._only_last.count()

    def sentences(self, doubtful_names: Collection[str]) -> Iterator[str]:
        if jobs := self._undated.count():
            yield (
                f"For {counted(jobs, 'job')}, Kueue shows how long the earlier runs were, and "
                "not when. They are counted as one run, as late as it can have been."
            )
        if jobs := self._shrunk.count():
            yield (
                f"For {counted(jobs, 'job')}, Kueue does not show when pods were scaled down or "
                "ended. Each run is counted at the size at which it was last admitted."
            )
        if jobs := self._forgotten.count():
            some = counted(jobs, "job")
            yield f"For {some}, Kueue no longer shows all that the earlier runs held."
        if self._may_have_more_gpus:
            yield not_counted(doubtful_names or ["some devices"])


def not_counted(names: Iterable[str]) -> str:
    return f"Nothing says whether the quota of {listed(sorted(names))} is GPUs, or how many."
