"""A local copy of one resource, kept up to date by list and watch."""

import copy
import random
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, NamedTuple, TypeVar

from raykueue.client.api import Api, NotServed
from raykueue.client.http import Query
from raykueue.errors import ApiError, Unreachable
from raykueue.k8s.objects import Obj, int_at, map_at, namespaced_name, text_at
from raykueue.k8s.resources import Resource
from raykueue.logs import log

T = TypeVar("T")

# The server ends each watch after about this long, so a longer silence means a dead connection.
WATCH_SECONDS = 30
_RETRY_SECONDS = (0.25, 5.0)
# After these, as after a lost connection, the watch is resumed and misses nothing.
_PASSING_STATUSES = (429, 502, 503)
# The API server sends what a resumed watch has missed at once, and does not say where that ends.
# A second with fewer changes than this shows that it has.
_CHANGES_OF_A_BACKLOG = 100


class Bookmark(NamedTuple):
    """A place in a resource's changes, and when the API server last confirmed it."""

    version: str
    at: datetime


def _log_failure(resource: Resource, error: Exception) -> None:
    log("watch failed", "warning", resource=resource.full_name, error=error)


class Informer(Generic[T]):
    """A store of `project(obj)` for each object, by namespace and name.

    `on_change` gets the namespace and name of whatever changed, on the informer's own thread. With
    `resume_from`, it begins as of that bookmark and gets every change since, if the API server
    still has them.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        project: Callable[[Obj], T],
        *,
        parsed_as: type[Any] = dict,
        namespace: str | None = None,
        query: Query | None = None,
        on_change: Callable[[str, str], None] = lambda namespace, name: None,
        on_error: Callable[[Resource, Exception], None] = _log_failure,
        watch_seconds: int = WATCH_SECONDS,
        resume_from: Bookmark | None = None,
    ) -> None:
        self._resume_from = resume_from
        self.resource = resource
        self._api = api
        self._project = project
        self._parsed_as = parsed_as
        self._namespace = namespace
        self._query = query or {}
        self._on_change = on_change
        self._on_error = on_error
        self._watch_seconds = watch_seconds
        self._store: dict[str, dict[str, T]] = {}
        # The last change that the store has. It is empty where only a new list will do.
        self._resource_version = ""
        self._stopped = threading.Event()
        # It has had to list again, so some versions of some objects may never have been seen.
        self.has_gap = False
        # When it last listed, unless that was as of `resume_from`.
        self.listed_at: datetime | None = None
        # The changes that it now tells of may have been made some time ago.
        self.is_catching_up = True
        # Set once the first list has ended, well or badly.
        self.tried = threading.Event()
        # Set once the resource has been listed, or found not to be served.
        self.synced = False
        # Whether a watch is open, so that changes are arriving.
        self.current = False
        # The API version in which it was last listed.
        self.version = ""
        self.failure: Exception | None = None
        self.heard_at = time.monotonic()

    def start(self) -> "Informer[T]":
        threading.Thread(target=self._run, name=self.resource.plural, daemon=True).start()
        return self

    def stop(self) -> None:
        self._stopped.set()

    def successor(self) -> "Informer[T]":
        """Stop, and return an informer that goes on from this change on a new connection."""
        self.stop()
        new = copy.copy(self)
        new._store = {namespace: self.in_namespace(namespace) for namespace in list(self._store)}
        new._stopped = threading.Event()
        new.tried = threading.Event()
        new.current = False
        return new

    @property
    def bookmark(self) -> Bookmark | None:
        """A place up to which `on_change` has been told of every change."""
        version = self._resource_version
        heard_at = datetime.now(UTC) - timedelta(seconds=time.monotonic() - self.heard_at)
        return Bookmark(version, heard_at) if self.current and not self.is_catching_up else None

    def get(self, namespace: str, name: str) -> T | None:
        return self._store.get(namespace, {}).get(name)

    def in_namespace(self, namespace: str) -> dict[str, T]:
        return self._store.get(namespace, {}).copy()

    def values(self) -> list[T]:
        return list(self.by_key().values())

    def by_key(self) -> dict[tuple[str, str], T]:
        return {
            (namespace, name): value
            for namespace in list(self._store)
            for name, value in self.in_namespace(namespace).items()
        }

    def _run(self) -> None:
        delay, longest_delay = _RETRY_SECONDS
        while not self._stopped.is_set():
            try:
                if not self._resource_version:
                    self._resume_or_list()
                while not self._stopped.is_set() and self._watch():
                    delay = _RETRY_SECONDS[0]
            except Exception as error:  # An informer that died would serve stale data.
                self._fail(error)
            self._stopped.wait(delay * random.uniform(0.5, 1))
            delay = min(delay * 2, longest_delay)

    def _fail(self, error: Exception) -> None:
        self.current = False
        status = error.status if isinstance(error, ApiError) else None
        if not (isinstance(error, Unreachable) or status in _PASSING_STATUSES):
            self._resource_version = ""
        is_news = str(error) != str(self.failure)
        self.failure = error
        if isinstance(error, NotServed):
            self._replace({})
        elif is_news and status not in (404, 410):
            self._on_error(self.resource, error)
        self.tried.set()

    def _resume_or_list(self) -> None:
        self.is_catching_up, began = True, datetime.now(UTC)
        bookmark, self._resume_from = self._resume_from, None
        if not (bookmark and self._has_resumed(bookmark)):
            self._list({})
            self.listed_at = began
        self.is_catching_up = False
        self.tried.set()

    def _has_resumed(self, bookmark: Bookmark) -> bool:
        try:
            self._list({"resourceVersion": bookmark.version, "resourceVersionMatch": "Exact"})
            while self._follow(self._open_watch(1)) >= _CHANGES_OF_A_BACKLOG:
                pass
        except ApiError:
            # etcd keeps five to ten minutes of changes.
            return False
        return True

    def _list(self, as_of: Query) -> None:
        store: dict[str, dict[str, T]] = {}

        def keep(obj: Obj) -> None:
            namespace, name = namespaced_name(obj)
            # Keeping what has not changed spares a second copy of everything.
            old = self.get(namespace, name)
            new = self._project(obj)
            store.setdefault(namespace, {})[name] = old if old is not None and old == new else new

        *_, last = self._api.pages(
            self.resource, self._namespace, self._query, keep, self._parsed_as, as_of
        )
        self.version = last.version
        self.failure = None
        self.has_gap = self.synced
        self._replace(store)
        self._resource_version = text_at(last.metadata, "resourceVersion")

    def _replace(self, store: dict[str, dict[str, T]]) -> None:
        old, self._store = self._store, store
        for namespace in old.keys() | store.keys():
            before = old.get(namespace, {})
            after = store.get(namespace, {})
            for name in before.keys() | after.keys():
                if before.get(name) != after.get(name):
                    self._on_change(namespace, name)
        self.synced = True
        self.heard_at = time.monotonic()

    def _watch(self) -> bool:
        """Return False if the watch ended early, as when a server shuts down."""
        seconds = round(self._watch_seconds * random.uniform(1, 1.25))
        started = time.monotonic()
        events = self._open_watch(seconds)
        self.current = True
        self.failure = None
        self.tried.set()
        self._follow(events)
        self.current = self.heard_at - started >= seconds / 2 and not self._stopped.is_set()
        return self.current

    def _open_watch(self, seconds: int) -> Iterator[Obj]:
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resource_version,
            "timeoutSeconds": seconds,
        }
        path = self._api.path(self.resource, self._namespace)
        return self._api.client.stream(path, query, silence=max(seconds, 2) * 1.2 + 1)

    def _follow(self, events: Iterator[Obj]) -> int:
        """Return how many there were."""
        count = 0
        for event in events:
            if self._stopped.is_set():
                return count
            obj = map_at(event, "object")
            if event.get("type") == "ERROR":
                raise ApiError(int_at(obj, "code"), text_at(obj, "message"))
            if event.get("type") != "BOOKMARK":
                self._record(obj, deleted=event.get("type") == "DELETED")
            self._resource_version = text_at(obj, "metadata", "resourceVersion")
            self.heard_at = time.monotonic()
            count += 1
        self.heard_at = time.monotonic()
        return count

    def _record(self, obj: Obj, *, deleted: bool) -> None:
        namespace, name = namespaced_name(obj)
        names = self._store.setdefault(namespace, {})
        if deleted:
            names.pop(name, None)
            if not names:
                del self._store[namespace]
        elif names.get(name) == (value := self._project(obj)):
            return
        else:
            names[name] = value
        self._on_change(namespace, name)
