"""The reader decides what an answer may name. Values pass through here before they are worded."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.diagnosis.explanation import THIS, Step
from raykueue.forecast.forecaster import Forecast
from raykueue.k8s.objects import dig
from raykueue.kueue.workloads import ANOTHERS_WORK, Identity, Workload


class Reader(NamedTuple):
    # The monitor's Events are for one namespace. A user of the plugin may see all that they read.
    namespace: str | None = None

    def may_see(self, namespace: str) -> bool:
        return self.namespace in (None, namespace)

    def identity(self, job: Identity) -> Identity:
        return job if self.may_see(job.namespace) else ANOTHERS_WORK

    def amounts(self, by_job: Mapping[Identity, int]) -> Mapping[Identity, int]:
        seen = Counter[Identity]()
        for job, amount in by_job.items():
            seen[self.identity(job)] += amount
        return seen

    def forecast(self, forecast: Forecast) -> Forecast:
        if self.namespace is None:
            return forecast
        obstacle = forecast.obstacle
        if obstacle and obstacle.blocker:
            obstacle = obstacle._replace(blocker=self._workload(obstacle.blocker))
        victims = [
            victim._replace(workload=self._workload(victim.workload)) for victim in forecast.victims
        ]
        return forecast._replace(obstacle=obstacle, victims=victims)

    def step(self, step: Step) -> Step:
        """A command that acts in another namespace gives way to one about the work itself."""
        if "-n" in step and not self.may_see(dig(step, step.index("-n") + 1)):
            return "raykueue", "why", THIS
        return step

    def _workload(self, workload: Workload) -> Workload:
        return replace(workload, owner=self.identity(workload.owner))
