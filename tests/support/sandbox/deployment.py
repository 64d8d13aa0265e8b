"""Replicas of the webhook as processes behind a forwarder, and a stream of writes through them."""

import base64
import ssl
import threading
from contextlib import contextmanager
from functools import partial

from raykueue.errors import RaykueueError
from raykueue.k8s import installation
from tests.support import builders as b
from tests.support.sandbox import store
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.processes import free_port, wait_for

SECRET = b.make("v1", "Secret", installation.CERTIFICATE_SECRET, installation.NAMESPACE)


class Deployment:
    def __init__(self, plane, service):
        self.plane, self.service, self.replicas = plane, service, []
        self.installation = Installation(plane, port=service.port)

    def scale_up(self, count=1, command=None):
        started = [
            self.installation.start_webhook(port=free_port(), command=command) for _ in range(count)
        ]
        self.replicas += [replica.ready() for replica in started]
        self.service.backends = [replica.port for replica in self.replicas]

    def stop_oldest(self):
        """As in Kubernetes, the signal comes first and the endpoint goes a moment later."""
        replica = self.replicas.pop(0)
        replica.process.popen.terminate()
        wait_for(lambda: replica.status_of("/readyz") == 503)
        self.service.backends.remove(replica.port)
        assert replica.process.popen.wait(60) == 0

    def wait_until_called(self):
        """The API server takes a moment to learn of a new CA."""
        dry_run = partial(self.plane.kubectl, "create", "--dry-run=server", "-o=json", check=False)
        wait_for(lambda: b.QUEUE in dry_run(objects=[b.ray()]).stdout)

    def secret(self):
        stored = store.read(self.plane, SECRET) or {}
        return {key: base64.b64decode(value) for key, value in stored.get("data", {}).items()}

    def plant(self, **data):
        encoded = {
            key.replace("_", "."): base64.b64encode(value).decode() for key, value in data.items()
        }
        store.patch(self.plane, SECRET, {"data": encoded})

    def serves_other_than(self, old):
        leaves = {served_by(replica).decode() for replica in self.replicas}
        return leaves == {self.secret().get("tls.crt", b"").decode()} and old.decode() not in leaves


def served_by(replica):
    return ssl.get_server_certificate(("127.0.0.1", replica.port)).encode()


@contextmanager
def steady_writes(plane):
    results, done = [], threading.Event()

    def write():
        while not done.wait(0.02):
            try:
                results.append(b.queue_label(store.create(plane, b.generated(b.ray()))))
            except RaykueueError as error:
                results.append(str(error))

    writers = [threading.Thread(target=write) for _ in range(3)]
    for writer in writers:
        writer.start()
    try:
        wait_for(lambda: len(results) > 10)
        yield
        so_far = len(results)
        wait_for(lambda: len(results) > so_far + 20)
    finally:
        done.set()
        for writer in writers:
            writer.join()
    assert set(results) == {"main"}
