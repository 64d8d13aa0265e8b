"""`version`: which plugin, Kueue API and KubeRay API?"""

from types import SimpleNamespace

from kubectl_raykueue.printing.terminal import print_data, say
from kubectl_raykueue.session import open_cluster
from raykueue import __version__, resources

_APIS = {
    "kueue": ("Kueue API", resources.WORKLOADS),
    "cohort": ("Cohort API", resources.COHORTS),
    "kuberay": ("KubeRay API", resources.RAY_CLUSTERS),
}


def run(options: SimpleNamespace) -> int:
    if not options.output:
        # As with kubectl, this much is known even if the cluster then fails to answer.
        say(f"raykueue:     {__version__}")
    served: dict[str, list[str] | None] = dict.fromkeys(_APIS)
    if not options.client:
        source = open_cluster(options).source
        for key, (title, resource) in _APIS.items():
            versions = source.versions(resource)
            served[key] = versions and [resource.api_version(each) for each in versions]
            if not options.output:
                absent = "not in the snapshot" if versions is None else "not installed"
                say(f"{title + ':':<14}", ", ".join(served[key] or [absent]))
    if options.output:
        print_data({"plugin": __version__, **served}, options.output)
    return 0
