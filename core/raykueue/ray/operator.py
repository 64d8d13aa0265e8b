"""Where the KubeRay operator runs."""

from raykueue.k8s.objects import Obj, list_at, name_of, text_at

OPERATOR_NOT_FOUND = (
    "No ClusterRoleBinding shows in which namespace the KubeRay operator runs. So it is not let "
    "past the dashboards' login, and cannot follow RayJobs and RayServices that have one."
)
_ROLE = "kuberay-operator"


def operator_namespaces(binding: Obj) -> frozenset[str]:
    """Return the namespaces of the accounts to which the binding gives the operator's role.

    A tenant can copy the operator's labels and its Deployment, and cannot bind a ClusterRole. The
    binding's name alone would not do, as controllers make bindings that are named after tenants'
    objects. KubeRay's chart and its manifests both give the role and the binding one name.
    """
    role = text_at(binding, "roleRef", "name")
    if _ROLE not in role or role != name_of(binding):
        return frozenset()
    subjects = list_at(binding, "subjects")
    accounts = (subject for subject in subjects if text_at(subject, "kind") == "ServiceAccount")
    return frozenset(text_at(account, "namespace") for account in accounts) - {""}
