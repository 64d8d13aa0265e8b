"""The `caBundle` of raykueue's webhook configurations, and of its APIService."""

import base64
from urllib.parse import urlsplit

from raykueue.client.api import Api
from raykueue.errors import ApiError
from raykueue.k8s.history_api import API_SERVICE
from raykueue.k8s.installation import CONFIGURATIONS
from raykueue.k8s.objects import list_at, map_at, text_at
from raykueue.k8s.resources import API_SERVICES
from raykueue.logs import log

FIELD_MANAGER = "raykueue-certificates"


class Trust:
    """The configurations as they were at one reading. Any may be absent."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._configurations = {
            name: configuration
            for name, resource in CONFIGURATIONS.items()
            if (configuration := api.get(resource, None, name))
        }
        self._clients = [
            map_at(hook, "clientConfig")
            for configuration in self._configurations.values()
            for hook in list_at(configuration, "webhooks")
        ]

    @property
    def bundle(self) -> bytes:
        bundles = dict.fromkeys(text_at(client, "caBundle") for client in self._clients)
        return b"\n".join(map(base64.b64decode, bundles))

    @property
    def hosts(self) -> set[str]:
        """The names under which the API server will check our certificate."""
        return {
            f"{service['name']}.{service['namespace']}.svc"
            if (service := client.get("service"))
            else str(urlsplit(client["url"]).hostname)
            for client in self._clients
        }

    def publish(self, bundle: bytes) -> bool:
        """Return whether the bundle had to change. A write since the reading is a conflict."""
        encoded = base64.b64encode(bundle).decode()
        changed = False
        for name, configuration in self._configurations.items():
            hooks = list_at(configuration, "webhooks")
            if all(text_at(hook, "clientConfig", "caBundle") == encoded for hook in hooks):
                continue
            patch = {
                "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
                # As it names every webhook, they keep their order.
                "webhooks": [
                    {"name": hook["name"], "clientConfig": {"caBundle": encoded}} for hook in hooks
                ],
            }
            path = self._api.path(CONFIGURATIONS[name], None, name)
            query = {"fieldManager": FIELD_MANAGER}
            self._api.client.send(
                "PATCH", path, patch, query, "application/strategic-merge-patch+json"
            )
            changed = True
        return changed


def publish_for_history(api: Api, bundle: bytes) -> None:
    """Give the APIService the bundle. Admission does not rest on it, so a refusal stops nothing."""
    encoded = base64.b64encode(bundle).decode()
    path = api.path(API_SERVICES, None, API_SERVICE)
    try:
        service = api.client.find(path)
        if service and text_at(service, "spec", "caBundle") != encoded:
            version = {"resourceVersion": text_at(service, "metadata", "resourceVersion")}
            patch = {"metadata": version, "spec": {"caBundle": encoded}}
            query = {"fieldManager": FIELD_MANAGER}
            api.client.send("PATCH", path, patch, query, "application/merge-patch+json")
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        log("cannot publish the CA bundle of the history", "warning", error=error)
