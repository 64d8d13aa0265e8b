"""Reads and writes of a kind, at the version at which it is served."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

from raykueue.client.http import Client, Page, Query
from raykueue.errors import ApiError
from raykueue.k8s.objects import Obj, list_at, text_at
from raykueue.k8s.resources import DRA_GROUP, Resource

T = TypeVar("T")

_PAGE_SIZE = 500


class NotServed(ApiError):
    def __init__(self, resource: Resource) -> None:
        super().__init__(404, f"the cluster does not serve {resource.full_name}")


class Api:
    """An API server. With `rediscovers`, a long-running program notices CRDs that come later."""

    def __init__(self, client: Client, *, rediscovers: bool = False) -> None:
        self.client = client
        self._rediscovers = rediscovers
        self._plurals: dict[str, frozenset[str]] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def served_versions(self, resource: Resource) -> Iterator[str]:
        for version in resource.versions:
            if resource.built_in or self._serves(resource, version):
                yield version

    def version(self, resource: Resource) -> str | None:
        return next(self.served_versions(resource), None)

    def path(
        self, resource: Resource, namespace: str | None, name: str = "", version: str = ""
    ) -> str:
        version = version or self.version(resource) or ""
        if not version:
            raise NotServed(resource)
        parts = ["apis" if resource.group else "api", resource.api_version(version)]
        if namespace and resource.namespaced:
            parts += ["namespaces", quote(namespace, safe="")]
        return "/".join(["", *parts, resource.plural, quote(name, safe="")]).rstrip("/")

    def get(self, resource: Resource, namespace: str | None, name: str) -> Obj | None:
        version = self.version(resource)
        return self.client.find(self.path(resource, namespace, name, version)) if version else None

    def list(
        self,
        resource: Resource,
        namespace: str | None,
        query: Query,
        keep: Callable[[Obj], T],
        parsed_as: type[Any] = dict,
    ) -> Page[T]:
        """Return one response of the API server. `keep` gets each item, with its kind."""
        failure: ApiError = NotServed(resource)
        named = {"kind": resource.kind, "apiVersion": resource.api_version()}
        # Kubernetes leaves these two out of the items of its own kinds.
        is_native = resource.built_in or resource.group == DRA_GROUP
        keep_item = (lambda obj: keep(obj | named)) if is_native else keep
        # A command saves a round trip by trying each version without asking which are served.
        versions = self.served_versions(resource) if self._rediscovers else resource.versions
        for version in versions:
            try:
                return self.client.list(
                    self.path(resource, namespace, version=version), query, keep_item, parsed_as
                )
            except ApiError as error:
                if error.status == 404:
                    self._plurals.pop(resource.api_version(version), None)
                elif error.status == 500:
                    # Only the stored version can be read while Kueue's conversion webhook is down.
                    failure = error
                # Rights are checked first, so a kind that does not exist can be forbidden too.
                elif error.status != 403 or version in self.served_versions(resource):
                    raise
        raise failure

    def pages(
        self,
        resource: Resource,
        namespace: str | None,
        query: Query,
        keep: Callable[[Obj], T],
        parsed_as: type[Any] = dict,
        as_of: Query | None = None,
    ) -> Iterator[Page[T]]:
        """Yield a consistent list, a part at a time. `as_of` names a resource version for it."""
        token = None
        while token != "":
            part = {**query, "limit": _PAGE_SIZE, **({"continue": token} if token else as_of or {})}
            page = self.list(resource, namespace, part, keep, parsed_as)
            token = text_at(page.metadata, "continue")
            yield page

    def apply(self, resource: Resource, obj: Obj, manager: str) -> Obj:
        """Apply on the server, taking over the fields that the object names."""
        path = self.path(resource, obj["metadata"].get("namespace"), obj["metadata"]["name"])
        query = {"fieldManager": manager, "force": "true"}
        return self.client.send("PATCH", path, obj, query, "application/apply-patch+yaml")

    def _serves(self, resource: Resource, version: str) -> bool:
        api_version = resource.api_version(version)
        with self._locks[api_version]:
            known = self._plurals.get(api_version)
            if known is None or (self._rediscovers and resource.plural not in known):
                served = list_at(self.client.find(f"/apis/{api_version}"), "resources")
                known = frozenset(text_at(entry, "name").partition("/")[0] for entry in served)
                self._plurals[api_version] = known
        return resource.plural in known
