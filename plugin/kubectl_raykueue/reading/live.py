"""Reading from an API server, in parallel and once each."""

from concurrent.futures import Future, ThreadPoolExecutor

from kubectl_raykueue.printing.progress import waiting_for
from kubectl_raykueue.reading.source import FORBIDDEN, Listing, Read, Source
from raykueue.errors import ApiError, Unreachable
from raykueue.kube.api import Api, NotServed
from raykueue.resources import Resource

_READERS = 12


class LiveSource(Source):
    api: Api

    def __init__(self, api: Api) -> None:
        self.api = api
        self._threads = ThreadPoolExecutor(_READERS)
        self._reads: dict[Read, Future[Listing]] = {}

    def prefetch(self, read: Read) -> None:
        if read not in self._reads:
            self._reads[read] = self._threads.submit(self._fetch, read)

    def read(self, read: Read) -> Listing:
        self.prefetch(read)
        return waiting_for(self._reads[read], f"Reading {read.resource.plural}")

    def versions(self, resource: Resource) -> list[str]:
        return list(self.api.served_versions(resource))

    def _fetch(self, read: Read) -> Listing:
        try:
            if read.name:
                found = self.api.get(read.resource, read.namespace, read.name)
                return Listing([found] if found else [])
            # Version 0 is answered from the API server's cache: one call, however long the list.
            query = {
                "resourceVersion": "0",
                "fieldSelector": read.fields,
                "labelSelector": read.labels,
            }
            return Listing(self.api.list(read.resource, read.namespace, query)["items"])
        except (ApiError, Unreachable) as error:
            return failed_listing(error)


def failed_listing(error: Exception) -> Listing:
    if isinstance(error, NotServed):
        return Listing(served=False)
    status = error.status if isinstance(error, ApiError) else None
    if status == 401:
        raise error
    is_denied = status == 403 and "cannot impersonate" not in str(error)
    return Listing(hidden=FORBIDDEN if is_denied else str(error))
