"""A source that reads from an API server, in parallel."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial

from kubectl_raykueue.progress import waiting_for
from kubectl_raykueue.sources.history import History
from kubectl_raykueue.sources.source import Access, Source
from raykueue.client.api import Api
from raykueue.client.fetching import fetch
from raykueue.client.flags import ConnectionFlags
from raykueue.client.http import Client
from raykueue.client.network import in_background
from raykueue.client.ray.asking import ask_all
from raykueue.errors import ApiError
from raykueue.k8s.objects import Obj, dig, list_at, map_at, namespace_of, text_at
from raykueue.k8s.resources import ACCESS_REVIEWS, Resource
from raykueue.ray.runtime.heads import Head
from raykueue.ray.runtime.report import RayAnswers
from raykueue.state.listings import Listing, Read

_API_VERSION = re.compile("([a-z0-9][-a-z0-9.]*/)?v[0-9a-z]+")


class LiveSource(Source):
    def __init__(self, flags: ConnectionFlags, *, rediscovers: bool = False) -> None:
        super().__init__()
        self.api = Api(Client(flags), rediscovers=rediscovers)
        self.namespace = self.api.client.namespace
        # Each head's last report, by which the next one shows what has changed.
        self._reports: dict[Head, Obj] = {}

    def now(self) -> datetime:
        return datetime.now(UTC)

    def read(self, reads: Sequence[Read]) -> Iterable[Listing]:
        started = {read: in_background(partial(fetch, self.api, self.trim, read)) for read in reads}
        return [waiting_for(started[read], f"Reading {read.resource.plural}") for read in reads]

    def ask(self, heads: frozenset[Head]) -> RayAnswers:
        reports = {head: self._reports[head] for head in heads & self._reports.keys()}
        self._reports = reports
        asking = in_background(partial(ask_all, self.api, heads, reports))
        waiting_for(asking, lambda: f"Asking Ray, {len(reports)} of {len(heads)} heads")
        return RayAnswers(list(reports.values()))

    def user(self) -> str:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        path = f"/apis/{review['apiVersion']}/selfsubjectreviews"
        return text_at(self.api.client.send("POST", path, review), "status", "userInfo", "username")

    def dry_run(self, resource: Resource, obj: Obj) -> Obj | ApiError:
        api_version = resource.api_version(self.api.version(resource) or "")
        obj = obj | {"apiVersion": api_version, "kind": resource.kind}
        try:
            path = self.api.path(resource, namespace_of(obj))
            return self.api.client.send("POST", path, obj, {"dryRun": "All"})
        except ApiError as error:
            if error.status in (429, 503, 504):
                raise
            return error

    def schemas(self, api_versions: Iterable[str]) -> dict[tuple[str, str], Obj]:
        wanted = filter(_API_VERSION.fullmatch, set(api_versions))
        started = [in_background(partial(self._schemas_of, version)) for version in wanted]
        return {
            key: schema
            for future in started
            for key, schema in waiting_for(future, "Reading schemas").items()
        }

    def _schemas_of(self, api_version: str) -> dict[tuple[str, str], Obj]:
        root = "apis" if "/" in api_version else "api"
        document = self.api.client.find(f"/openapi/v3/{root}/{api_version}", absent=(403, 404))
        schemas = map_at(document, "components", "schemas")
        components = {"components": {"schemas": schemas}}
        by_kind = {}
        for name, schema in schemas.items():
            if name.startswith(("io.k8s.api.", "io.k8s.apimachinery.")):
                # The server does not hold its built-in kinds to this.
                schema.pop("required", None)
                # It takes an empty text for the default, as in a toleration's `effect: ""`.
                for field in map_at(schema, "properties").values():
                    if "enum" in field and "" not in field["enum"]:
                        field["enum"].append("")
            for described in list_at(schema, "x-kubernetes-group-version-kind"):
                if map_at(schema, "properties").keys() - {"apiVersion", "kind", "metadata"}:
                    by_kind[api_version, described["kind"]] = schema | components
        return by_kind

    def history(self) -> History:
        return History(self.api)

    def allows(self, access: Access) -> bool:
        """Ask as `kubectl auth can-i` does. The API server stores no review."""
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
