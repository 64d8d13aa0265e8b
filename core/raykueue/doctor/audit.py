"""The checks of `doctor`, in the order in which they run."""

from collections.abc import Iterator
from datetime import timedelta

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
    """Yield each check's symptoms. `dry_run` is the API server's answer to `webhook.probe_for`."""
    diagnoser = Diagnoser(state, patience)
    for check in (
        *kueue.checks(state),
        *webhook.checks(state, dry_run),
        *rules.checks(state),
        *work.checks(diagnoser),
        Check("model", "", compare_with_kueue(diagnoser)),
    ):
        try:
            symptoms = list(check.symptoms) or [Symptom("ok", check.all_clear)]
        except RaykueueError as error:
            symptoms = [Symptom("warning", f"not checked: {error}", NEEDS_RIGHTS)]
        yield from ((check.name, symptom) for symptom in symptoms)
