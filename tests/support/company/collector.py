"""What the garbage collector and the kubelets would do once a job of the company is deleted."""

import threading
from contextlib import suppress

from raykueue.client.watches import Watches
from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import controller_of, text_at, uid_of
from raykueue.reads.trimming import whole
from raykueue.state.listings import Read
from tests.support.sandbox import store

_KINDS = (resources.RAY_JOBS, resources.RAY_CLUSTERS, resources.PODS)


def start(plane):
    def run():
        watches, seen = Watches(plane.api, whole, lambda notice: None, lambda *change: None), set()
        for state in watches.states([lambda _: map(Read, _KINDS)]):
            here = {uid_of(obj): obj for kind in _KINDS for obj in state.objects(kind).values()}
            seen |= here.keys()
            gone = seen - here.keys()
            for obj in here.values():
                if text_at(controller_of(obj), "uid") in gone:
                    with suppress(RaykueueError):
                        _remove(plane, obj)

    threading.Thread(target=run, daemon=True).start()


def _remove(plane, obj):
    if resources.PODS.holds(obj):
        # The API server waits for the kubelet of any pod that has not ended.
        store.patch(plane, obj, {"status": {"phase": "Failed"}}, "/status")
    store.delete(plane, obj)
