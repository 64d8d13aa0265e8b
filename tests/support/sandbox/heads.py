"""A stand-in for Ray's heads, on loopback, behind a real API server's proxy.

The API server refuses to proxy to a loopback address. So the heads have an address that goes
nowhere, and the API server is given this server as its HTTP proxy.
"""

import re
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from raykueue.errors import RayUnanswered
from tests.support import builders as b
from tests.support import ray_replies
from tests.support.sandbox import addresses, crds, store
from tests.support.sandbox.control_plane import ControlPlane


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass


class Head:
    """It gives the replies of `scene`, unless `answer(request)` is set."""

    def __init__(self, name, scene):
        self.name = name
        self.scene = scene
        self.answer = None
        self.requests = []
        # What its one node uses, and how many seconds its clock is ahead.
        self.gpus, self.cores = [0, 0], 0.02
        self.skew = 0

    def serve(self, request):
        self.requests.append(request)
        if self.answer:
            self.answer(request)
        else:
            self.play(request)

    def play(self, request):
        now = time.time() + self.skew
        if request.target == ray_replies.SUMMARY:
            node = ray_replies.node(f"{self.name}-head", now, *self.gpus, cores=self.cores)
            return request.reply(200, ray_replies.summary(node))
        if request.target == "/api/cluster_status":
            # The recorded one says that it was written long ago.
            return request.reply(200, b'{"data": {"clusterStatus": null}}')
        try:
            body = ray_replies.replies(self.scene)[request.target]
        except RayUnanswered:
            return request.reply(404)
        # Each recorded time moves back by years, so that it is past on any clock.
        body = re.sub(rb"(?<=: )179(?=[0-9]{7})", b"170", body)
        return request.reply(200, re.sub(rb'(?<="timestamp": )[0-9.]+', b"%f" % now, body))


class Heads:
    def __init__(self, plane, server):
        self.plane = plane
        self.by_name = server.heads
        self.closing = server.closing

    def start(self, name, namespace, scene, env=(), labels=None):
        """Make an admitted RayCluster that is up, with its head's pod and Service."""
        plane = self.plane
        head = Head(name, scene)
        self.by_name[namespace, name] = head
        cluster, workload = ray_replies.running_cluster(name, namespace)
        cluster["metadata"]["labels"] |= labels or {}
        head.cluster = store.create(plane, cluster)
        head.workload = store.create(plane, b.owned_by(workload, head.cluster))
        pod = ray_replies.ray_pod(cluster, f"{name}-head", gpus=2)
        pod["spec"]["containers"][0]["env"] = list(env)
        store.create(plane, pod)
        service = b.make("v1", "Service", f"{name}-head-svc", namespace)
        store.create(plane, service | {"spec": {"clusterIP": "None", "ports": [{"port": 8265}]}})
        target = {"kind": "Pod", "name": f"{name}-head", "namespace": namespace}
        subset = {
            "addresses": [{"ip": addresses.POD, "targetRef": target}],
            "ports": [{"port": 8265}],
        }
        endpoints = service | {"kind": "Endpoints", "subsets": [subset]}
        plane.api.client.send("POST", f"/api/v1/namespaces/{namespace}/endpoints", endpoints)
        return head

    def keep_silent(self, request):
        self.closing.wait()


@contextmanager
def plane_with_heads():
    with ExitStack() as exits:
        server = exits.enter_context(_Server(("127.0.0.1", 0), _Request))
        server.heads = {}
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        exits.callback(server.shutdown)
        exits.callback(server.closing.set)
        proxy = {"HTTP_PROXY": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "localhost"}
        plane = exits.enter_context(ControlPlane(server_env=proxy))
        crds.install_ray(plane)
        crds.install_kueue(plane)
        yield Heads(plane, server)


class _Request(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.target = f"{url.path}?{url.query}".removesuffix("?")
        named = re.search(r"namespaces/(.+?)/\w+/(.+?)-head", self.headers["X-Forwarded-Uri"])
        with suppress(OSError):
            self.server.heads[named.groups()].serve(self)

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
