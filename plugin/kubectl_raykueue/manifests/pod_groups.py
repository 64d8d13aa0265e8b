"""The pods of each group, from all documents and from the cluster, charged as one."""

from collections.abc import Sequence

from kubectl_raykueue.manifests.check_results import CheckResult
from raykueue.causes import Cause
from raykueue.forecast.forecaster import Start
from raykueue.k8s.objects import Obj, display_name, name_of
from raykueue.kinds.pods import group_of_pods, group_size, is_admitted_fast, members
from raykueue.kueue.labels import GROUP_SIZE_ANNOTATION, queue_of
from raykueue.rules.review import Judge
from raykueue.state.arrivals import sees_queued_pods
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key
from raykueue.text import counted, listed
from raykueue.views.submissions import Prediction


def charge_groups(results: Sequence[CheckResult], state: ClusterState) -> None:
    groups: dict[Key, list[CheckResult]] = {}
    for result in results:
        if result.member and not result.is_refused:
            groups.setdefault((result.namespace, result.pod_group), []).append(result)
    for key, given in groups.items():
        _charge(given, state.pod_groups.get(key, {}), state)


def _charge(given: Sequence[CheckResult], live: Obj, state: ClusterState) -> None:
    """Give the group's answer to the pod with which it gets its Workload."""
    written = [result.member for result in given if result.member]
    by_name: dict[object, Obj] = {
        pod.name: pod.obj for pod in members(live) if pod.phase != "Failed" and not pod.is_deleting
    }
    by_name |= {name_of(pod) or place: pod for place, pod in enumerate(written)}
    pods = list(by_name.values())
    size, is_fast = group_size(pods[0]), is_admitted_fast(pods[0])
    result = given[0 if is_fast else -1]
    group = f"Pod group {result.pod_group}"
    if len({(queue_of(pod), group_size(pod)) for pod in pods}) > 1:
        message = (
            f"the pods of its group differ in their queue or in {GROUP_SIZE_ANNOTATION}, so Kueue "
            "makes no Workload"
        )
        result.add(Judge.SETUP, "error", ("metadata",), message, "pod-group")
        return
    if excess := pods[size:]:
        names = listed(map(display_name, excess))
        message = f"its group has more than its {counted(size, 'pod')}, so Kueue deletes {names}"
        given[-1].add(Judge.SETUP, "warning", ("metadata",), message, "pod-group")
    result.charge(group_of_pods(pods[:size]), state)
    if len(pods) >= size or is_fast:
        return
    message = (
        f"{group} has {len(pods)} of its {counted(size, 'pod')} ({GROUP_SIZE_ANNOTATION}), and "
        "Kueue makes no Workload until it has them all."
    )
    if sees_queued_pods(state, result.namespace):
        result.barred = Prediction(Start.NEVER, message, Cause.POD_GROUP_INCOMPLETE)
    else:
        unseen = "The rest of its group is not in the input, and may be in the cluster."
        result.barred = Prediction(None, unseen, Cause.POD_GROUP_INCOMPLETE, assumptions=[message])
