"""What Ray, or Kubernetes' rules for pods, will refuse only after admission."""

import math
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cache

import yaml

from raykueue.k8s.faults import Fault, out_of_range, required
from raykueue.k8s.objects import FieldPath, Obj, dig, int_at, list_at, map_at, paths_in, text_at
from raykueue.k8s.quantities import NANO, format_nanos, nanos_at, resource_list_at
from raykueue.ray.footprint import submission_mode
from raykueue.ray.kinds import cluster_spec, group_paths, head_path, ray_kind
from raykueue.ray.runtime.logical_resources import (
    amounts_in,
    counted_gpus,
    custom_resources,
    offers_of,
    starts_ray_itself,
    unmet_entrypoint,
    why_no_pod_has,
)
from raykueue.ray.validation.images import unpullable_images, versions_that_differ
from raykueue.text import counted, shown

_WHOLE_NUMBERS = ("num-cpus", "num-gpus", "memory", "object-store-memory")
# Ray's `OBJECT_STORE_MINIMUM_MEMORY_BYTES`.
_LEAST_OBJECT_STORE = 75 * 2**20
_TPU = "google.com/tpu"
_TPU_TOPOLOGY = "cloud.google.com/gke-tpu-topology"
_ACTOR_OPTIONS = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}
_REMOTE = "use the URL of a zip file, such as s3://bucket/code.zip"
_SERVE_CONFIG = ("spec", "serveConfigV2")
# Aliases can make a short Serve configuration stand for a huge one.
_MOST_ENTRIES = 100


def validate_start(obj: Obj, default_limits: Container[str]) -> Iterator[Fault]:
    """Yield faults, given the resources for which a LimitRange gives containers a limit."""
    job = ray_kind(obj).job
    groups = group_paths(obj) if cluster_spec(obj) else []
    for group in groups:
        yield from _device_faults(obj, (*group, "template"), default_limits)
        yield from _tpu_faults(obj, group)
        if not starts_ray_itself(obj, group):
            yield from _start_param_faults(obj, group)
    templates = [(*group, "template") for group in groups]
    yield from versions_that_differ(obj, groups)
    if job:
        templates.append((*job, "submitterPodTemplate"))
        yield from _submitter_faults(obj, templates[-1])
        yield from _device_faults(obj, (*job, "submitterPodTemplate"), default_limits)
        yield from _working_dir_faults(obj, job)
    yield from unpullable_images(obj, templates)
    if unmet := unmet_entrypoint(obj):
        path, lack = unmet
        yield Fault(path, f"the entrypoint asks for {lack}, so the job would never begin")
    yield from _serve_faults(obj)


def _submitter_faults(obj: Obj, template: FieldPath) -> Iterator[Fault]:
    path = *template, "spec", "restartPolicy"
    is_used = submission_mode(obj) == "K8sJobMode" and map_at(obj, *template)
    if is_used and text_at(obj, *path) not in ("Never", "OnFailure"):
        message = (
            "the API server would refuse the submitter's Job once the cluster is up; set this to "
            "Never"
        )
        yield Fault(path, message)


def _device_faults(
    obj: Obj, template: FieldPath, default_limits: Container[str]
) -> Iterator[Fault]:
    refused = "the API server refuses its pods, as"
    for part in ("containers", "initContainers"):
        for container in paths_in(obj, (*template, "spec", part)):
            at = (*container, "resources")
            requests = resource_list_at(obj, *at, "requests")
            limits = resource_list_at(obj, *at, "limits")
            for name in filter(_is_device, requests | limits):
                size = limits.get(name, requests.get(name, 0))
                path = (*at, "limits" if name in limits else "requests", name)
                if size % NANO:
                    message = (
                        f"{refused} a device comes whole; ask for {math.ceil(size / NANO)}, and "
                        "share it among tasks in Ray"
                    )
                    yield Fault(path, message)
                elif name not in limits and name not in default_limits:
                    same = f"set the same {format_nanos(size)} under limits"
                    yield required(path, f"{refused} a device needs a limit; {same}")
                elif requests.get(name, size) < size:
                    message = f"{refused} a device's request has to equal its limit"
                    yield Fault((*at, "requests", name), f"{message}, {format_nanos(size)}")


def _is_device(resource: str) -> bool:
    # Kubernetes calls these extended resources.
    return "/" in resource and "kubernetes.io/" not in resource


def _tpu_faults(obj: Obj, group: FieldPath) -> Iterator[Fault]:
    pod = (*group, "template", "spec")
    topology = text_at(obj, *pod, "nodeSelector", _TPU_TOPOLOGY)
    if not re.fullmatch(r"[0-9]{1,4}(x[0-9]{1,4}){1,2}", topology):
        return
    chips = math.prod(map(int, topology.split("x")))
    has = f"a slice of {topology} has {chips}"
    hosts = max(1, int_at(obj, *group, "numOfHosts"))
    for container in paths_in(obj, (*pod, "containers")):
        path = (*container, "resources", "limits", _TPU)
        wanted = (nanos_at(obj, *path) or 0) // NANO
        if wanted > chips:
            yield Fault(path, f"a pod asks for {counted(wanted, 'chip')}, and {has}")
        elif wanted * hosts > chips:
            message = f"{hosts} hosts ask for {wanted * hosts} chips together, and {has}"
            yield Fault((*group, "numOfHosts"), message)


def _start_param_faults(obj: Obj, group: FieldPath) -> Iterator[Fault]:
    at = (*group, "rayStartParams")
    # The shell may turn a variable into anything.
    params = {
        name: value
        for name, value in map_at(obj, *at).items()
        if isinstance(value, str) and not re.search("[$`]", value)
    }
    exits = "so the container exits as it starts"
    numbers = {}
    for name in filter(params.__contains__, _WHOLE_NUMBERS):
        try:
            numbers[name] = int(params[name].strip("'\""))
        except ValueError:
            message = f"Ray takes only a whole number, not {shown(params[name])}, {exits}"
            yield Fault((*at, name), message)
    if "resources" in params and not isinstance(custom_resources(params["resources"]), dict):
        example = """'{"worker": 1}'"""
        message = f"a shell reads this before Ray does, {exits}; quote the JSON, as in {example}"
        yield Fault((*at, "resources"), message)

    container = (*group, "template", "spec", "containers", 0)
    memory = nanos_at(obj, *container, "resources", "limits", "memory")
    store = numbers.get("object-store-memory", _LEAST_OBJECT_STORE)
    if 0 < store < _LEAST_OBJECT_STORE:
        message = f"it is in bytes, and Ray needs at least {_LEAST_OBJECT_STORE}, {exits}"
        yield out_of_range((*at, "object-store-memory"), message)
    elif "object-store-memory" in numbers and memory and store * NANO > memory:
        message = (
            "it is more than the container's memory limit, and Ray exits if it sees that limit"
        )
        yield out_of_range((*at, "object-store-memory"), message, certain=False)
    gpus = counted_gpus(map_at(obj, *container))
    if 0 < gpus < numbers.get("num-gpus", 0):
        message = f"the container has only {gpus:g}, so Ray gives tasks GPUs that are not there"
        yield Fault((*at, "num-gpus"), message, certain=False)


def _working_dir_faults(obj: Obj, job: FieldPath) -> Iterator[Fault]:
    path = (*job, "runtimeEnvYAML")
    text = text_at(obj, *path)
    folder = text_at(_parsed(text), "working_dir") if "working_dir" in text else ""
    mode = submission_mode(obj)
    if not _is_local(folder) or mode == "InteractiveMode":
        return
    lead = f"working_dir {shown(folder)} is a local path"
    if mode == "HTTPMode":
        yield Fault(path, f"{lead}, and in HTTPMode nothing uploads it to the head; {_REMOTE}")
        return
    submitter = map_at(obj, *job, "submitterPodTemplate") if mode == "K8sJobMode" else {}
    if _is_mounted(folder, submitter):
        return
    if cluster_spec(obj) and _is_mounted(folder, map_at(obj, *head_path(obj), "template")):
        message = "on a volume that the head has and the submitter, which uploads it, has not"
    else:
        message = "which is read from the submitter's image and not from your machine"
    yield Fault(path, f"{lead}, {message}; if it is not in that image, {_REMOTE}", certain=False)


def _is_mounted(folder: str, template: Obj) -> bool:
    container = map_at(template, "spec", "containers", 0)
    if not folder.startswith("/"):
        folder = f"{text_at(container, 'workingDir')}/{folder}"
    mounts = (text_at(mount, "mountPath") for mount in list_at(container, "volumeMounts"))
    return any(f"{folder}/".startswith(f"{mount.rstrip('/')}/") for mount in mounts if mount)


def _serve_faults(obj: Obj) -> Iterator[Fault]:
    config = _parsed(text_at(obj, *_SERVE_CONFIG))
    messages = []

    @cache
    def lack_of(*amounts: tuple[str, float]) -> str | None:
        return why_no_pod_has(offers_of(obj), dict(amounts))

    for application in list_at(config, "applications")[:_MOST_ENTRIES]:
        folder = text_at(application, "runtime_env", "working_dir")
        if _is_local(folder):
            messages.append(f"Serve refuses the local working_dir {shown(folder)}; {_REMOTE}")
        for deployment in list_at(application, "deployments")[:_MOST_ENTRIES]:
            options = map_at(deployment, "ray_actor_options")
            actor = {name: options.get(option) for option, name in _ACTOR_OPTIONS.items()}
            bundles = list_at(deployment, "placement_group_bundles")[:_MOST_ENTRIES]
            demands = map(amounts_in, [actor | map_at(options, "resources"), *bundles])
            lacks = (lack_of(*demand.items()) for demand in demands if demand)
            if dig(deployment, "num_replicas") != 0 and (lack := next(filter(None, lacks), None)):
                name = shown(text_at(deployment, "name"))
                messages.append(f"a replica of {name} asks for {lack}, so it would never start")
    if messages:
        yield Fault(_SERVE_CONFIG, "; and ".join(list(dict.fromkeys(messages))[:5]))


def _is_local(folder: str) -> bool:
    return bool(folder) and "://" not in folder


class _Loader(yaml.SafeLoader):
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Merges of merges would otherwise repeat the same keys exponentially often.
        super().flatten_mapping(node)
        node.value = list(dict.fromkeys(reversed(node.value)))[::-1]


def _parsed(text: str) -> object:
    # KubeRay's own refusal of text that is no YAML is reported elsewhere.
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        return yaml.load(text, _Loader) if text else None
    return None
