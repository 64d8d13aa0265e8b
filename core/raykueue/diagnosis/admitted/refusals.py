"""Pods that the API server will not let a controller make."""

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import EDIT, Explanation
from raykueue.k8s.objects import Obj, describe, namespace_of
from raykueue.ray.phrases import Phrase
from raykueue.text import sentence


def pods_refused(link: Obj, said: str) -> Explanation:
    message = f"The API server refuses the pods of {describe(link)}: {sentence(said)}"
    if Phrase.OVER_RESOURCE_QUOTA not in said:
        return Explanation(Cause.POD_CREATION_REFUSED, message, EDIT)
    message += " That is a ResourceQuota, which Kueue does not count."
    step = "describe", "resourcequotas", "-n", namespace_of(link)
    return Explanation(Cause.POD_CREATION_REFUSED, message, step, other_verdict=Verdict.ASK_ADMIN)
