"""`version`: the versions of the plugin, and of Kueue's and KubeRay's APIs."""

from dataclasses import dataclass

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.printing.terminal import say
from raykueue import __version__
from raykueue.k8s import resources
from raykueue.state.listings import Read

_APIS = {
    "kueue": ("Kueue API", resources.WORKLOADS),
    "cohort": ("Cohort API", resources.COHORTS),
    "kuberay": ("KubeRay API", resources.RAY_CLUSTERS),
}


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    client: bool


def run(options: Options) -> int:
    if not options.output:
        # As with kubectl, this much is known even if the cluster then fails to answer.
        say(f"raykueue:     {__version__}")
    served: dict[str, list[str] | None] = dict.fromkeys(_APIS)
    if not options.client:
        reads = [Read(resource, discovery=True) for _, resource in _APIS.values()]
        state = options.source().state(lambda _: reads)
        for key, (title, resource) in _APIS.items():
            versions = state.versions(resource)
            served[key] = None if versions is None else list(map(resource.api_version, versions))
            if not options.output:
                absent = "not in the snapshot" if versions is None else "not installed"
                say(f"{title + ':':<14}", ", ".join(served[key] or [absent]))
    if options.output:
        options.print_data({"plugin": __version__, **served})
    return 0
