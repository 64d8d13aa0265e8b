"""This module has the checks of `doctor`, in the order in which they run."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.doctor import kueue, rules, webhook, work
from raykueue.doctor.model import compare_with_kueue
from raykueue.doctor.results import NEEDS_RIGHTS, Check, Symptom
from raykueue.errors import ApiError, RaykueueError
from raykueue.k8s.objects import Obj
from raykueue.state.cluster_state import ClusterState


def examine(
    state: ClusterState, patience: timedelta, dry_run: Obj | ApiError | None
) -> Iterator[tuple[str, Symptom]]:
    """`dry_run` is the API server's answer to `webhook.probe_for`."""
    diagnoser = Diagnoser(state, patience)
    for check in (
        *kueue.CHECKS,
        *webhook.checks(state, dry_run),
        *rules.CHECKS,
        *work.checks(diagnoser),
        Check("model", "", partial(compare_with_kueue, diagnoser)),
    ):
        try:
            symptoms = list(check.examine(state)) or [Symptom("ok", check.all_clear)]
        except RaykueueError as error:
            symptoms = [Symptom("warning", f"not checked: {error}", NEEDS_RIGHTS)]
        yield from ((check.name, symptom) for symptom in symptoms)
