import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from raykueue.k8s import resources
from tests.support import builders as b
from tests.support.sandbox import crds, store


@pytest.fixture(scope="module")
def plane(own_plane):
    crds.install_schemaless(own_plane, resources.ROUTES, resources.HTTP_ROUTES, resources.GATEWAYS)
    return own_plane


@pytest.fixture
def site(plane):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, dict(self.headers)))
            self.send_response(server.status)
            self.send_header("Location", "/oauth/start")
            self.end_headers()

        def log_message(self, *_):
            pass

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(plane.cert_dir / "tls.crt", plane.cert_dir / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.status, server.host = [], 200, f"localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def dashboard(plane, ns):
    store.create(plane, b.ray(namespace=ns))
    return lambda *flags: plane.kubectl(
        "raykueue", "dashboard", "work", "-n", ns, *flags, check=False
    )


def head_service(plane, ns):
    spec = {"clusterIP": "None", "ports": [{"name": "dashboard", "port": 8265}]}
    store.create(plane, b.make("v1", "Service", "work-head-svc", ns, spec=spec))


def route(plane, ns, host):
    spec = {
        "host": host,
        "to": {"name": "work-oauth"},
        "port": {"targetPort": "oauth-proxy"},
        "tls": {"termination": "reencrypt"},
    }
    store.create(
        plane, b.make("route.openshift.io/v1", "Route", "ray-dashboard-work", ns, spec=spec)
    )


@pytest.mark.parametrize(
    ("status", "words", "exit_status"),
    [
        (200, "no login", 0),
        (403, "login is required", 0),
        (302, "login is required", 0),
        (503, "HTTP 503", 1),
    ],
)
def test_a_trusted_dashboard(plane, ns, site, dashboard, status, words, exit_status):
    route(plane, ns, site.host)
    site.status = status
    result = dashboard("--ca-file", plane.folder / "ca.crt")
    assert (result.returncode, result.stdout.splitlines()[0]) == (
        exit_status,
        f"https://{site.host}",
    )
    assert words in result.stdout + result.stderr
    [(_, headers)] = site.seen
    assert "Authorization" not in headers
    assert plane.tokens["admin"] not in str(site.seen)


def test_an_untrusted_dashboard(plane, ns, site, dashboard):
    route(plane, ns, site.host)
    refused = dashboard()
    assert (refused.returncode, site.seen) == (1, [])
    assert "--ca-file" in refused.stderr
    assert "--no-verify-tls" in refused.stderr
    unverified = dashboard("--no-verify-tls")
    assert unverified.returncode == 0
    assert unverified.stderr.startswith("warning:")


def test_a_host_that_never_answers(plane, ns, dashboard):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        route(plane, ns, f"127.0.0.1:{mute.getsockname()[1]}")
        result = dashboard("--request-timeout=2s")
    assert result.returncode == 1
    assert "timed out" in result.stderr


def test_a_host_that_hides_another_is_not_used(plane, ns, site, dashboard):
    route(plane, ns, f"trusted.example@{site.host}")
    head_service(plane, ns)
    assert "port-forward" in dashboard("--no-verify-tls").stdout
    assert site.seen == []


def test_the_ingress_that_really_points_here(plane, ns, dashboard):
    for name, service, port in (
        ("a", "other-head-svc", 8265),
        ("b", "work-head-svc", 8000),
        ("c", "work-head-svc", 8265),
        ("d", "work-2-head-svc", 8265),
    ):
        path = {
            "path": f"/{name}/(.*)",
            "pathType": "ImplementationSpecific",
            "backend": {"service": {"name": service, "port": {"number": port}}},
        }
        spec = {
            "rules": [{"host": "localhost", "http": {"paths": [path]}}],
            "tls": [{"hosts": ["localhost"]}],
        }
        store.create(plane, b.make("networking.k8s.io/v1", "Ingress", name, ns, spec=spec))
    assert dashboard("--request-timeout=2s").stdout.splitlines()[0] == "https://localhost/c/"


def test_an_http_route_in_the_platforms_namespace(plane, ns, site, dashboard):
    api = "gateway.networking.k8s.io/v1"
    listener = {"hostname": "localhost", "port": site.server_port, "protocol": "HTTPS"}
    store.create(plane, b.make(api, "Gateway", ns, "default", spec={"listeners": [listener]}))
    labels = {"ray.io/cluster-name": "work", "ray.io/cluster-namespace": ns}
    store.create(
        plane, b.make(api, "HTTPRoute", ns, "default", labels, spec={"parentRefs": [{"name": ns}]})
    )
    decoy = {"hostnames": ["localhost"], "rules": [{"backendRefs": [{"name": "mine"}]}]}
    store.create(plane, b.make(api, "HTTPRoute", "a-decoy", "default", labels, spec=decoy))
    assert dashboard("--no-verify-tls").returncode == 0
    assert site.seen[0][0] == f"/ray/{ns}/work"


def test_nothing_exposed_and_then_queued(plane, ns, dashboard):
    assert "has no Service" in dashboard().stdout
    head_service(plane, ns)
    assert f"kubectl port-forward -n {ns} service/work-head-svc 8265:8265" in dashboard().stdout
    store.create(plane, b.workload(store.read(plane, b.ray(namespace=ns))))
    out = dashboard().stdout
    assert "is Queued" in out
    assert f"kubectl raykueue why raycluster/work -n {ns}" in out
