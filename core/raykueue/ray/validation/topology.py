"""The topology annotations that Kueue refuses on a Ray object's pod templates."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from raykueue.k8s.faults import Fault, duplicate, forbidden, out_of_range, required
from raykueue.k8s.objects import FieldPath, Obj, map_at
from raykueue.k8s.selectors import key_faults
from raykueue.kueue.features import Feature, Features
from raykueue.kueue.topologies import (
    GROUP,
    LAYERS,
    PREFERRED,
    REQUIRED,
    SLICE_LEVEL,
    SLICE_SIZE,
    UNCONSTRAINED,
    Slice,
    request_in_annotations,
)
from raykueue.ray.footprint import pods_in
from raykueue.ray.kinds import group_paths
from raykueue.text import counted, shown

_MOST_LAYERS = 3
_GO_BOOLEAN = re.compile("[01tfTF]|true|false|True|False|TRUE|FALSE")


class _PodSet(NamedTuple):
    path: FieldPath
    notes: dict[str, str]
    pods: int
    slices: tuple[Slice, ...]


def topology_faults(obj: Obj, kueue: Features) -> Iterator[Fault]:
    if not kueue.has(Feature.TOPOLOGY_AWARE_SCHEDULING):
        return
    groups: dict[str, list[_PodSet]] = {}
    for group in group_paths(obj):
        path = (*group, "template", "metadata", "annotations")
        notes = {key: str(value) for key, value in map_at(obj, *path).items()}
        request = request_in_annotations(map_at(obj, *group, "template"))
        pod_set = _PodSet(path, notes, pods_in(obj, group), request.slices if request else ())
        yield from _level_faults(pod_set)
        yield from _layer_faults(pod_set, kueue) if LAYERS in notes else _slice_faults(pod_set)
        if GROUP in notes:
            groups.setdefault(notes[GROUP], []).append(pod_set)
    submitter = map_at(obj, "spec", "submitterPodTemplate", "metadata", "annotations")
    for name, members in groups.items():
        yield from _member_faults(name, members)
        if kueue.has(Feature.CHECKS_POD_SET_GROUPS) and submitter.get(GROUP) != name:
            yield from _pair_faults(name, members)


def _level_faults(pod_set: _PodSet) -> Iterator[Fault]:
    path, notes = pod_set.path, pod_set.notes
    given = [key for key in (REQUIRED, PREFERRED, UNCONSTRAINED) if key in notes]
    for key in given[1:]:
        yield forbidden((*path, key), f"remove it, or remove {given[0]}")
    for key in (REQUIRED, PREFERRED, SLICE_LEVEL):
        if key in notes:
            yield from key_faults((*path, key), notes[key])
    if not _GO_BOOLEAN.fullmatch(notes.get(UNCONSTRAINED, "true")):
        yield Fault((*path, UNCONSTRAINED), 'make it "true" or "false"')


def _slice_faults(pod_set: _PodSet) -> Iterator[Fault]:
    notes = pod_set.notes
    has_level, has_size = SLICE_LEVEL in notes, SLICE_SIZE in notes
    size = (
        int(notes[SLICE_SIZE]) if re.fullmatch(r"\+?[0-9]{1,9}", notes.get(SLICE_SIZE, "")) else 0
    )
    if has_level and not has_size:
        yield required((*pod_set.path, SLICE_LEVEL), f"add {SLICE_SIZE}")
    if has_size and not has_level:
        yield required((*pod_set.path, SLICE_SIZE), f"add {SLICE_LEVEL}")
    if has_size and size < 1:
        yield out_of_range((*pod_set.path, SLICE_SIZE), "make it a positive integer")
    if size > pod_set.pods:
        yield out_of_range((*pod_set.path, SLICE_SIZE), _at_most(pod_set))


def _layer_faults(pod_set: _PodSet, kueue: Features) -> Iterator[Fault]:
    path, layers = (*pod_set.path, LAYERS), pod_set.slices
    sizes = [layer.size for layer in layers]
    if not kueue.has(Feature.TAS_MULTI_LAYER):
        # A release from before that gate ignores the annotation.
        message = f"remove it; this Kueue has {Feature.TAS_MULTI_LAYER.gate} off"
        yield forbidden(path, message, certain=kueue.has(Feature.KNOWS_SLICE_LAYERS))
    elif pod_set.notes.keys() & {SLICE_LEVEL, SLICE_SIZE}:
        yield forbidden(path, f"remove it, or remove {SLICE_LEVEL} and {SLICE_SIZE}")
    elif not 1 <= len(layers) <= _MOST_LAYERS or min(sizes) < 1:
        shape = '{"topology": LABEL, "size": PODS}'
        yield Fault(path, f"make it a JSON list of 1 to {_MOST_LAYERS} layers, each {shape}")
    elif len({layer.level for layer in layers}) < len(layers):
        yield duplicate(path, "name each topology only once")
    elif any(outer % inner for outer, inner in pairwise(sizes)):
        yield Fault(path, "make each size divide the one before it")
    elif sizes[0] > pod_set.pods:
        yield out_of_range(path, _at_most(pod_set))
    else:
        for layer in layers:
            yield from key_faults(path, layer.level)


def _at_most(pod_set: _PodSet) -> str:
    return f"make a slice no larger than its group, which has {counted(pod_set.pods, 'pod')}"


def _member_faults(name: str, members: list[_PodSet]) -> Iterator[Fault]:
    for member in members:
        if re.fullmatch("[0-9]{1,19}", name):
            yield Fault((*member.path, GROUP), "make it a name, and not a number")
        if member.notes.keys() & {SLICE_LEVEL, SLICE_SIZE, LAYERS}:
            yield forbidden((*member.path, GROUP), "remove it, or the slices")


def _pair_faults(name: str, members: list[_PodSet]) -> Iterator[Fault]:
    # A pod set group is a leader of one pod and its workers, which ask for the same level.
    path = (*members[-1].path, GROUP)
    levels = {(member.notes.get(REQUIRED), member.notes.get(PREFERRED)) for member in members}
    if len(members) != 2:
        yield Fault(path, f"give {shown(name)} to exactly two groups, not {len(members)}")
    elif len(levels) > 1 or (None, None) in levels:
        yield Fault(path, f"give both groups of {shown(name)} the same {REQUIRED} or {PREFERRED}")
    elif all(member.pods != 1 for member in members):
        yield Fault(path, f"one of the two groups of {shown(name)} must have exactly 1 pod")
