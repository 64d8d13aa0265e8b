"""Today's quota, as records with no start and no end."""

from collections import Counter

from raykueue.history.quota import Quota
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names, may_be_gpus


def quotas_of(state: ClusterState) -> list[Quota]:
    names = gpu_names(state).counted
    quotas = []
    for member in state.hierarchy.members:
        sizes, in_doubt = Counter[str](), set()
        for (flavor, resource), quota in member.quotas.items():
            sizes[flavor] += gpus({resource: quota.nominal}, names)
            if not gpus({resource: 1}, names) and may_be_gpus(state, resource):
                in_doubt.add(flavor)
        # Quota under a name that cannot be told to be GPUs is unknown, and not 0.
        owned = {
            flavor: None if flavor in in_doubt and not size else size
            for flavor, size in sizes.items()
        }
        quotas.append(Quota(member.kind, member.name, member.parent, owned))
    return quotas
