"""One Read, as an API server answers it."""

from raykueue.client.api import Api, NotServed
from raykueue.errors import ApiError, Unreachable
from raykueue.k8s.objects import list_at
from raykueue.k8s.resources import HISTORY, QUEUE_VISIBILITY
from raykueue.reads.trimming import Trim, parsed_as
from raykueue.state.listings import Hidden, Listing, Read

_VISIBILITY_LIMIT = 100_000


def fetch(api: Api, trim: Trim, read: Read) -> Listing:
    resource = read.resource
    try:
        if read.discovery:
            return Listing(versions=tuple(api.served_versions(resource)))
        if resource == QUEUE_VISIBILITY:
            return _pending_workloads(api, read)
        if resource in HISTORY:
            return _from_the_monitor(api, read)
        if read.name:
            found = api.get(resource, read.namespace, read.name)
            return Listing([trim(found)] if found else [])
        # Version 0 is answered from the API server's cache: one call, however long the list.
        query = {"resourceVersion": "0", **selectors(read)}
        page = api.list(resource, read.namespace, query, trim, parsed_as(trim, resource))
    except ApiError as error:
        return refused(error)
    return Listing(page.items, versions=(page.version,))


def selectors(read: Read) -> dict[str, str]:
    return {"fieldSelector": read.fields, "labelSelector": read.labels}


def refused(error: Exception) -> Listing:
    """Anything but a missing CRD or a missing right would leave an answer that looks whole."""
    if isinstance(error, NotServed):
        return Listing(versions=())
    is_forbidden = isinstance(error, ApiError) and error.status == 403
    if is_forbidden and "cannot impersonate" not in str(error):
        return Listing(hidden=Hidden.FORBIDDEN)
    raise error


def _pending_workloads(api: Api, read: Read) -> Listing:
    """Kueue itself serves these, so a failure says that Kueue is down, not the API server."""
    try:
        path = api.path(QUEUE_VISIBILITY, read.namespace, read.name)
        answer = api.client.get(f"{path}/pendingworkloads", {"limit": _VISIBILITY_LIMIT})
    except (ApiError, Unreachable):
        return Listing()
    kind = {"kind": QUEUE_VISIBILITY.kind, "apiVersion": QUEUE_VISIBILITY.api_version()}
    return Listing([item | kind for item in list_at(answer, "items")])


def _from_the_monitor(api: Api, read: Read) -> Listing:
    """No answer needs the monitor. A cluster with none refuses these reads, or lacks them."""
    path = api.path(read.resource, read.namespace, read.name, read.resource.versions[0])
    try:
        answer = api.client.get(path)
    except ApiError as error:
        return Listing(failure="" if error.status in (403, 404) else error.said)
    except Unreachable as error:
        return Listing(failure=str(error))
    items = [answer] if read.name else list_at(answer, "items")
    return Listing(items, versions=read.resource.versions)
