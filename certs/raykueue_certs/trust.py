"""This module reads and writes the `caBundle` of raykueue's two webhook configurations."""

import base64
from collections.abc import Iterator
from urllib.parse import urlsplit

from raykueue.client.api import Api
from raykueue.k8s.installation import CONFIGURATIONS
from raykueue.k8s.objects import Obj, list_at, map_at, name_of, text_at
from raykueue.k8s.resources import Resource

FIELD_MANAGER = "raykueue-certificates"


class Trust:
    """This is the configurations as they were at one reading. Either may be absent."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._configurations = {
            resource: found
            for resource, name in CONFIGURATIONS.items()
            if (found := api.get(resource, None, name))
        }

    @property
    def bundle(self) -> bytes:
        bundles = dict.fromkeys(text_at(client, "caBundle") for client in self._clients())
        return b"\n".join(map(base64.b64decode, bundles))

    @property
    def hosts(self) -> set[str]:
        """This gives the names under which the API server will check our certificate."""
        return {
            f"{service['name']}.{service['namespace']}.svc"
            if (service := client.get("service"))
            else str(urlsplit(client["url"]).hostname)
            for client in self._clients()
        }

    def publish(self, bundle: bytes) -> bool:
        """This tells whether the bundle had to change.

        A write since the reading makes it conflict.
        """
        encoded = base64.b64encode(bundle).decode()
        changed = False
        for resource, configuration in self._configurations.items():
            if stale := [
                {"name": hook["name"], "clientConfig": {"caBundle": encoded}}
                for hook in list_at(configuration, "webhooks")
                if text_at(hook, "clientConfig", "caBundle") != encoded
            ]:
                self._patch(resource, configuration, stale)
                changed = True
        return changed

    def _patch(self, resource: Resource, configuration: Obj, hooks: list[Obj]) -> None:
        version = configuration["metadata"]["resourceVersion"]
        order = [{"name": hook["name"]} for hook in configuration["webhooks"]]
        self._api.client.send(
            "PATCH",
            self._api.path(resource, None, name_of(configuration)),
            {
                "metadata": {"resourceVersion": version},
                "$setElementOrder/webhooks": order,
                "webhooks": hooks,
            },
            {"fieldManager": FIELD_MANAGER},
            "application/strategic-merge-patch+json",
        )

    def _clients(self) -> Iterator[Obj]:
        for configuration in self._configurations.values():
            for hook in list_at(configuration, "webhooks"):
                yield map_at(hook, "clientConfig")
