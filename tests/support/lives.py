"""A Workload whose status is written step by step, as Kueue v0.19 writes it. Times are minutes."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from raykueue.text import timestamp
from tests.support import builders as b
from tests.support import scenes as s

LIMIT = "MaximumExecutionTimeExceeded"


def at(minute):
    return timestamp(datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute))


class Life:
    def __init__(self, name="job", team="a", gpus=6, limit=None):
        self.job, self.workload = s.running(name, team, gpus)
        self._admission = self.workload["status"]["admission"]
        self.status = self.workload["status"] = {}
        self.spec = self.workload["spec"]
        self.spec |= {"maximumExecutionTimeSeconds": limit * 60} if limit else {}
        self._conditions = {}
        self._evictions = Counter()
        self._admitted = 0

    @property
    def objects(self):
        return [self.job, self.workload]

    def _set(self, kind, is_true, minute, reason="Test"):
        old = self._conditions.get(kind, {})
        time = old["lastTransitionTime"] if old.get("status") == str(is_true) else at(minute)
        self._conditions[kind] = b.condition(kind, str(is_true), reason, at=time)
        self.status["conditions"] = list(self._conditions.values())

    def admit(self, minute):
        self._admitted = minute
        self.status["admission"] = self._admission
        if "Requeued" in self._conditions and self._conditions["Requeued"]["status"] == "False":
            self._set("Requeued", True, minute, "BackoffFinished")
        if "Evicted" in self._conditions:
            self._set("Evicted", False, minute, "QuotaReserved")
        self._set("QuotaReserved", True, minute)
        self._set("Admitted", True, minute)
        return self

    def evict(self, minute, reason="Preempted", cause=""):
        self._set("Evicted", True, minute, reason + (cause and f"DueTo{cause}"))
        self._evictions[reason, cause] += 1
        counts = self._evictions.items()
        stats = [{"reason": it, "underlyingCause": why, "count": n} for (it, why), n in counts]
        self.status["schedulingStats"] = {"evictions": stats}
        return self

    def release(self, minute):
        reason = self._conditions["Evicted"]["reason"]
        self._set("Requeued", reason == "Preempted", minute, reason)
        self._set("QuotaReserved", False, minute)
        self._set("Admitted", False, minute)
        del self.status["admission"]
        past = self.status.get("accumulatedPastExecutionTimeSeconds", 0)
        self.status["accumulatedPastExecutionTimeSeconds"] = past + (minute - self._admitted) * 60
        return self

    def ran(self, start, end, reason="Preempted"):
        return self.admit(start).evict(end, reason).release(end)

    def reach_limit(self, minute):
        self.status.pop("accumulatedPastExecutionTimeSeconds", None)
        self.spec["active"] = False
        return self.evict(minute, "Deactivated", LIMIT)

    def reach_limit_while_stopping(self, minute):
        """Kueue switches it off, and leaves the reason of the eviction as it is."""
        self.spec["active"] = False
        self._set("DeactivationTarget", True, minute, LIMIT)
        return self

    def resume(self):
        self.spec["active"] = True
        return self

    def requeue_as_reactivated(self, minute):
        self._set("Requeued", False, minute)
        self._set("Requeued", True, minute, "Reactivated")
        return self.resume()

    def scale_down(self, workers):
        self.workload["metadata"] |= {"annotations": {"kueue.x-k8s.io/elastic-job": "true"}}
        self.workload["metadata"]["generation"] = 2
        self.spec["podSets"][1]["count"] = workers
        return self

    def finish(self, minute, reason="Succeeded"):
        self._set("Finished", True, minute, reason)
        return self
