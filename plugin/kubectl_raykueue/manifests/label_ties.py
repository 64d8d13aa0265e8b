"""The objects that must keep `rayNodeType`, so that no selector is left without its pods."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from kubectl_raykueue.formats.documents import Document
from raykueue.k8s.objects import Obj, describe, dig, kind_of, labels_of, list_at, namespace_of
from raykueue.ray.label_uses import (
    CURRENT_KEY,
    LEGACY_KEY,
    LabelUse,
    has_own_pods_labelled,
    mentions_of,
    uses_of,
)

_NODE_TYPES = {"headGroupSpec": "head", "workerGroupSpecs": "worker"}
# Kinds that can select in other namespaces.
_FAR_REACHING = ("NetworkPolicy", "PodMonitor", "ServiceMonitor")


class _Tie(NamedTuple):
    """A value that is set, or selected. An empty namespace or value stands for any."""

    namespace: str
    value: str
    # Whether it is on Services, which only a ServiceMonitor selects.
    of_services: bool = False


class _Index:
    def __init__(self) -> None:
        self._who: dict[tuple[str | None, str | None, bool], str] = {}

    def add(self, ties: Iterable[_Tie], who: str) -> None:
        # Each is filed under None too, where a tie that fits any namespace or value finds it.
        for namespace, value, of_services in ties:
            for key in product((namespace, None), (value, None), [of_services]):
                self._who.setdefault(key, who)

    def meeting(self, ties: Iterable[_Tie]) -> str | None:
        for namespace, value, of_services in ties:
            namespaces: list[str | None] = [namespace, ""] if namespace else [None]
            values: list[str | None] = [value, ""] if value else [None]
            for key in product(namespaces, values, [of_services]):
                if who := self._who.get(key):
                    return who
        return None


def tied_down(
    documents: Iterable[Document], left: Mapping[Document, str], unread: str
) -> dict[Document, str]:
    """Return all that must be left, and why. `unread` is a file that may hold selectors."""
    # Labels that KubeRay's own does not stand in for, and readers that go on reading the old key.
    odd_labels = _Index()
    old_readers = _Index()
    if unread:
        old_readers.add([_Tie("", "")], unread)
    movable = {}
    left = dict(left)
    for document in documents:
        obj = document.obj
        who = f"{describe(document.obj)} ({document.file}:{document.first_line})"
        uses = uses_of(obj)
        odd_labels.add(_odd_labels(obj, uses), who)
        if mentions_of(obj):
            old_readers.add([_Tie(_reach(obj), "")], who)
        if uses:
            movable[document] = who, list(_labels(obj, uses)), list(_readers(obj, uses))
    for document, (_, _, readers) in movable.items():
        uses = uses_of(document.obj)
        reads_own = any(use.role == "field" for use in uses)
        if odd := next(
            (tie.value for tie in readers if tie.value not in ("", *_NODE_TYPES.values())), None
        ):
            left[document] = f'it selects the value "{odd}", which {CURRENT_KEY} never has'
        elif other := odd_labels.meeting(readers):
            left[document] = f"it selects the label of {other}, for which {CURRENT_KEY} is no match"
        elif reads_own and any(_odd_labels(document.obj, uses)):
            left[document] = f"its pods read the label, and {CURRENT_KEY} has another value"
    newly = list(left)
    # An object that keeps its labels keeps its selectors too, and those can hold others.
    while True:
        for document in newly:
            who, _, readers = movable[document]
            old_readers.add(readers, who)
        held = {
            document: f"{reader} may still select it by that label"
            for document, (_, labels, _) in movable.items()
            if document not in left and (reader := old_readers.meeting(labels))
        }
        if not held:
            return left
        left = left | held
        newly = list(held)


def _reach(obj: Obj) -> str:
    return "" if kind_of(obj) in _FAR_REACHING else namespace_of(obj)


def _labels(obj: Obj, uses: list[LabelUse]) -> Iterator[_Tie]:
    for path, role in uses:
        if role == "label":
            is_service = "headService" in path or "serveService" in path
            yield _Tie(namespace_of(obj), str(dig(obj, *path)), is_service)


def _odd_labels(obj: Obj, uses: list[LabelUse]) -> Iterator[_Tie]:
    if has_own_pods_labelled(obj):
        yield _Tie(namespace_of(obj), "")
    elif kind_of(obj) == "Service" and LEGACY_KEY in labels_of(obj):
        yield _Tie(namespace_of(obj), "", of_services=True)
    for use in uses:
        # KubeRay copies an object's own labels to no pod.
        if use.role == "label" and use.path[:2] != ("metadata", "labels"):
            node_type = next((_NODE_TYPES[step] for step in use.path if step in _NODE_TYPES), None)
            if dig(obj, *use.path) != node_type:
                yield from _labels(obj, [use])


def _readers(obj: Obj, uses: list[LabelUse]) -> Iterator[_Tie]:
    for path, role in uses:
        of_services = kind_of(obj) == "ServiceMonitor" and "selector" in path
        if role == "selector":
            yield _Tie(_reach(obj), str(dig(obj, *path)), of_services)
        elif role == "key":
            term = dig(obj, *path[:-1])
            values = list_at(term, "values") if dig(term, "operator") in ("In", "NotIn") else []
            for selected in values or [""]:
                yield _Tie(_reach(obj), str(selected), of_services)
