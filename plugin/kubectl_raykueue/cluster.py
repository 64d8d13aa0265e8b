"""The cluster as this user may see it. Everything is read on first use, and only once."""

import shlex
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property

from kubectl_raykueue.installed import Installed
from kubectl_raykueue.reading.source import (
    FORBIDDEN,
    NOT_IN_SNAPSHOT,
    OFFLINE,
    Listing,
    Read,
    Source,
)
from raykueue import resources
from raykueue.errors import RaykueueError
from raykueue.kueue.config import KueueConfig
from raykueue.kueue.holders import Holder, read_holder
from raykueue.kueue.local_queues import LocalQueue
from raykueue.kueue.pod_sets import PodSet, Pricing, Template, charge, read_bounds
from raykueue.kueue.tree import Forest
from raykueue.objects import Obj, labels_of, list_at, map_at, name_of, namespace_of
from raykueue.quantity import resource_list_at
from raykueue.resources import Resource
from raykueue.selectors import NAMESPACE_NAME_LABEL, namespace_labels_suffice, selects

_SHIPPED_CONFIG = KueueConfig()


class Cluster:
    def __init__(
        self,
        source: Source,
        namespace: str,
        everywhere: bool = False,
        kubectl_flags: Sequence[str] = (),
    ) -> None:
        self.source = source
        self.namespace = namespace
        # The namespace that a command is about, or None for all.
        self.scope = None if everywhere else namespace
        self.installed = Installed(source)
        self.now = datetime.now(UTC)
        self._kubectl_flags = kubectl_flags
        self._listings: dict[Read, Listing] = {}
        self._indexes: dict[Read, dict[str, dict[str, Obj]]] = {}
        self._pricing: dict[tuple[str, bool], Pricing] = {}
        self._notices: dict[str, None] = {}
        self._hidden: dict[str, dict[str, None]] = {}

    def over(self, source: Source) -> "Cluster":
        """Another view with the same flags, whose notices are added to this one's."""
        other = Cluster(source, self.namespace, not self.scope, self._kubectl_flags)
        other._notices, other._hidden = self._notices, self._hidden
        return other

    def prefetch(self, *wanted: Resource) -> None:
        for resource in wanted:
            self.source.prefetch(self._scoped(resource, self.scope))

    def prefetch_queues(self) -> None:
        """All that the fit of waiting work depends on."""
        self.installed.prefetch()
        self.prefetch(
            resources.LOCAL_QUEUES, resources.CLUSTER_QUEUES, resources.COHORTS, resources.FLAVORS
        )

    def read(self, read: Read) -> Listing:
        if read not in self._listings:
            listing = self._listings[read] = self.source.read(read)
            self._note_hidden(self._title(read), listing)
        return self._listings[read]

    def list(self, resource: Resource) -> Listing:
        return self.read(self._scoped(resource, self.scope))

    def require(self, resource: Resource) -> Listing:
        listing = self.list(resource)
        if listing.hidden:
            raise self.cannot_read(resource)
        return listing

    def cannot_read(self, resource: Resource) -> RaykueueError:
        reason = self.list(resource).hidden
        if reason == FORBIDDEN:
            where = (
                f"in namespace {self.scope}"
                if resource.namespaced and self.scope
                else "cluster-wide"
            )
            reason = f"forbidden: you lack the right to list {resource.full_name} {where}"
        elif reason == NOT_IN_SNAPSHOT:
            reason = f"the snapshot has no {resource.kind} ({resource.full_name})"
        return RaykueueError(reason)

    def named(self, resource: Resource, namespace: str = "") -> dict[str, Obj]:
        read = self._scoped(resource, namespace)
        if read not in self._indexes:
            index = self._indexes[read] = {}
            for obj in self.read(read).objects:
                index.setdefault(namespace_of(obj) if resource.namespaced else "", {})[
                    name_of(obj)
                ] = obj
        return self._indexes[read].get(namespace, {})

    def sees(self, resource: Resource, namespace: str = "") -> bool:
        """Whether an object that is not among `named` is known not to exist."""
        return not self.read(self._scoped(resource, namespace)).hidden

    def lacks(self, resource: Resource, name: str, namespace: str = "") -> bool:
        return name not in self.named(resource, namespace) and self.sees(resource, namespace)

    def local_queue(self, namespace: str, name: str) -> LocalQueue | None:
        found = self.named(resources.LOCAL_QUEUES, namespace).get(name)
        return LocalQueue(found) if found else None

    def cluster_queue(self, namespace: str, local_queue: str) -> Holder | None:
        queue = self.local_queue(namespace, local_queue)
        node = self.forest.queues.get(queue.cluster_queue) if queue else None
        return node.holder if node else None

    @cached_property
    def forest(self) -> Forest:
        self.prefetch(resources.CLUSTER_QUEUES, resources.COHORTS)
        holders = [
            *self.list(resources.CLUSTER_QUEUES).objects,
            *self.list(resources.COHORTS).objects,
        ]
        return Forest(map(read_holder, holders))

    def sees_tree_of(self, queue: Holder) -> bool:
        return not queue.parent or (
            self.sees(resources.COHORTS) and self.sees(resources.CLUSTER_QUEUES)
        )

    def namespace_matches(self, namespace: str, selector: Obj) -> bool | None:
        labels: Obj = {NAMESPACE_NAME_LABEL: namespace}
        if not namespace_labels_suffice(selector):
            if self.scope:
                found = self.read(Read(resources.NAMESPACES, None, namespace)).first
            else:
                found = self.named(resources.NAMESPACES).get(namespace)
            if not found:
                return None
            labels |= labels_of(found)
        return selects(selector, labels)

    def webhook_sees(self, namespace: str, configuration: Obj) -> bool:
        """False only where the configuration is known to leave the namespace out."""
        selectors = [
            map_at(hook, "namespaceSelector") for hook in list_at(configuration, "webhooks")
        ]
        return not selectors or any(
            self.namespace_matches(namespace, each) is not False for each in selectors
        )

    def kueue_manages(self, namespace: str) -> bool | None:
        config = self.kueue_config
        return self.namespace_matches(namespace, config.managed_namespaces) if config else None

    @cached_property
    def kueue_config(self) -> KueueConfig | None:
        self._note_hidden("Kueue's ConfigMap", self.installed.kueue_config_maps)
        return self.installed.kueue_config

    @property
    def assumed_config(self) -> KueueConfig:
        return self.kueue_config or _SHIPPED_CONFIG

    def charge(self, namespace: str, templates: Sequence[Template]) -> Sequence[PodSet]:
        has_runtime = any(template.spec.get("runtimeClassName") for template in templates)
        if (namespace, has_runtime) not in self._pricing:
            ranges = self.named(resources.LIMIT_RANGES, namespace).values()
            runtimes = self.named(resources.RUNTIME_CLASSES) if has_runtime else {}
            self._pricing[namespace, has_runtime] = Pricing(
                self.assumed_config,
                read_bounds(ranges, "Container"),
                read_bounds(ranges, "Pod"),
                {
                    name: resource_list_at(obj, "overhead", "podFixed")
                    for name, obj in runtimes.items()
                },
            )
        return [charge(template, self._pricing[namespace, has_runtime]) for template in templates]

    def kubectl(self, *arguments: str) -> str:
        """A command to paste."""
        return shlex.join(["kubectl", *arguments, *self._kubectl_flags])

    def notify(self, notice: str) -> None:
        self._notices[notice] = None

    @property
    def notices(self) -> Iterable[str]:
        for reason, names in self._hidden.items():
            if reason == FORBIDDEN:
                yield f"hidden from you (forbidden), so answers may lack detail: {', '.join(names)}"
            elif reason == NOT_IN_SNAPSHOT:
                yield f"not in the snapshot, so counted as unreadable: {', '.join(names)}"
            else:
                yield f"could not read {', '.join(names)}: {reason}"
        yield from self._notices

    def _scoped(self, resource: Resource, namespace: str | None) -> Read:
        # Across namespaces, one list serves them all.
        return Read(resource, namespace if resource.namespaced and self.scope else None)

    def _title(self, read: Read) -> str:
        kind = read.resource.kind
        is_beyond = (
            read.resource.namespaced and self.scope and not read.namespace and self.source.api
        )
        plural = kind + ("es" if kind.endswith("s") else "s")
        return f"{plural} of other namespaces" if is_beyond else plural

    def _note_hidden(self, title: str, listing: Listing) -> None:
        if listing.hidden and listing.hidden != OFFLINE:
            self._hidden.setdefault(listing.hidden, {})[title] = None
