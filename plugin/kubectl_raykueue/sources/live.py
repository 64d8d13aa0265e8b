"""Reading from an API server, in parallel."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial

from kubectl_raykueue.progress import waiting_for
from kubectl_raykueue.sources.source import Access, Source
from raykueue.errors import ApiError, Unreachable
from raykueue.kube.api import Api, NotServed
from raykueue.kube.client import Client
from raykueue.kube.flags import ConnectionFlags
from raykueue.kube.network import in_background
from raykueue.objects import Obj, dig, list_at, map_at, namespace_of, version_of
from raykueue.resources import ACCESS_REVIEWS, QUEUE_VISIBILITY, Resource
from raykueue.state.listings import Hidden, Listing, Read

_VISIBILITY_LIMIT = 100_000
_API_VERSION = re.compile("([a-z0-9][-a-z0-9.]*/)?v[0-9a-z]+")


class LiveSource(Source):
    def __init__(self, flags: ConnectionFlags, rediscovers: bool = False) -> None:
        self.api = Api(Client(flags), rediscovers)
        self.namespace = self.api.client.namespace

    def now(self) -> datetime:
        return datetime.now(UTC)

    def read(self, reads: Sequence[Read]) -> Iterable[Listing]:
        started = [(read, in_background(partial(self.fetch, read))) for read in reads]
        return [waiting_for(future, f"Reading {read.resource.plural}") for read, future in started]

    def fetch(self, read: Read) -> Listing:
        api, resource = self.api, read.resource
        try:
            if read.discovery:
                return Listing(versions=tuple(api.served_versions(resource)))
            if resource == QUEUE_VISIBILITY:
                return self._pending_workloads(read)
            if read.name:
                found = api.get(resource, read.namespace, read.name)
                return Listing([found] if found else [])
            # Version 0 is answered from the API server's cache: one call, however long the list.
            query = {
                "resourceVersion": "0",
                "fieldSelector": read.fields,
                "labelSelector": read.labels,
            }
            page = api.list(resource, read.namespace, query)
        except ApiError as error:
            return refused(error)
        return Listing(page["items"], versions=(version_of(page),))

    def dry_run(self, resource: Resource, obj: Obj) -> Obj | ApiError:
        api = self.api
        obj = obj | {
            "apiVersion": resource.api_version(api.version(resource) or ""),
            "kind": resource.kind,
        }
        try:
            return api.client.send(
                "POST", api.path(resource, namespace_of(obj)), obj, {"dryRun": "All"}
            )
        except ApiError as error:
            if error.status in (429, 503, 504):
                raise
            return error

    def schemas(self, api_versions: Iterable[str]) -> dict[tuple[str, str], Obj]:
        wanted = filter(_API_VERSION.fullmatch, set(api_versions))
        started = [in_background(partial(self._schemas_of, each)) for each in wanted]
        return {
            key: it for each in started for key, it in waiting_for(each, "Reading schemas").items()
        }

    def _schemas_of(self, api_version: str) -> dict[tuple[str, str], Obj]:
        try:
            document = self.api.client.get(
                f"/openapi/v3/api{'s' * ('/' in api_version)}/{api_version}"
            )
        except ApiError as error:
            if error.status in (403, 404):
                return {}
            raise
        schemas, found = map_at(document, "components", "schemas"), {}
        for name, schema in schemas.items():
            if name.startswith(("io.k8s.api.", "io.k8s.apimachinery.")):
                # The server does not hold its built-in kinds to this.
                schema.pop("required", None)
            for each in list_at(schema, "x-kubernetes-group-version-kind"):
                if map_at(schema, "properties").keys() - {"apiVersion", "kind", "metadata"}:
                    found[api_version, each["kind"]] = schema | {"components": {"schemas": schemas}}
        return found

    def allows(self, access: Access) -> bool:
        """As `kubectl auth can-i` asks. The API server stores no review."""
        named = {"group": access.resource.group, "resource": access.resource.plural}
        review = {
            "apiVersion": ACCESS_REVIEWS.api_version(),
            "kind": ACCESS_REVIEWS.kind,
            "spec": {"resourceAttributes": access._asdict() | named},
        }
        try:
            answer = self.api.client.send("POST", self.api.path(ACCESS_REVIEWS, None), review)
        except ApiError:
            # A proxy that lets only reads through must not cost the user the answer.
            return True
        return dig(answer, "status", "allowed") is True

    def _pending_workloads(self, read: Read) -> Listing:
        """Kueue itself serves these, so a failure says that Kueue is down, not the API server."""
        try:
            path = self.api.path(QUEUE_VISIBILITY, read.namespace, read.name)
            answer = self.api.client.get(f"{path}/pendingworkloads", {"limit": _VISIBILITY_LIMIT})
        except (ApiError, Unreachable):
            return Listing()
        kind = {"kind": QUEUE_VISIBILITY.kind, "apiVersion": QUEUE_VISIBILITY.api_version()}
        return Listing([each | kind for each in list_at(answer, "items")])


def refused(error: Exception) -> Listing:
    """Anything but a missing CRD or a missing right would leave an answer that looks whole."""
    if isinstance(error, NotServed):
        return Listing(versions=())
    if (
        isinstance(error, ApiError)
        and error.status == 403
        and "cannot impersonate" not in str(error)
    ):
        return Listing(hidden=Hidden.FORBIDDEN)
    raise error
