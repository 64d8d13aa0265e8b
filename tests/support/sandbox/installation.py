"""raykueue as the manifests install it. There is no kubelet, so its pods are processes."""

import copy
import json

import urllib3

from raykueue.k8s import resources
from tests.support.sandbox import chart
from tests.support.sandbox.processes import SCRIPTS, free_port


class Installation:
    """Only the webhook's address differs from what ships. It publishes its own CA."""

    def __init__(self, plane, *helm_flags, port=None):
        self.plane = plane
        self.port = port or free_port()
        text = chart.render(*helm_flags) if helm_flags else chart.INSTALL_YAML.read_text()
        self.objects = [self._readdressed(obj) for obj in chart.objects_in(text)]

    def apply(self):
        self.plane.apply(*self.objects)
        return self

    def start_webhook(self, *flags, port=None, api_port=None, command=None):
        port = port or self.port
        flags = ("--host=127.0.0.1", f"--port={port}", *flags)
        return Replica(self._spawn("raykueue-webhook", flags, api_port, command), port)

    def start_monitor(self, *flags, api_port=None, command=None):
        port = free_port()
        flags = ("--host=127.0.0.1", f"--port={port}", *flags)
        return Replica(
            self._spawn("raykueue-monitor", flags, api_port, command), port, has_tls=False
        )

    def start_controller(self):
        return self._spawn("raykueue-dashboard-controller", (), None)

    def _spawn(self, name, flags, api_port, command=None):
        """With the Deployment's own arguments, environment and service account."""
        plane = self.plane
        named = (obj["metadata"] for obj in self.objects if obj["kind"] == "Deployment")
        [namespace] = {metadata["namespace"] for metadata in named}
        pod = plane.api.get(resources.DEPLOYMENTS, namespace, name)["spec"]["template"]["spec"]
        container, env = pod["containers"][0], {}
        for source in container.get("envFrom", []):
            config_map = source["configMapRef"]["name"]
            env |= plane.api.get(resources.CONFIG_MAPS, namespace, config_map)["data"]
        token = plane.kubectl("create", "token", pod["serviceAccountName"], "-n", namespace).stdout
        env["KUBECONFIG"] = str(plane.write_kubeconfig(token.strip(), api_port))
        return plane.spawn(*command or [SCRIPTS / name], *container["args"], *flags, env=env)

    def _readdressed(self, obj):
        obj = copy.deepcopy(obj)
        for hook in obj.get("webhooks", []):
            path = hook["clientConfig"]["service"]["path"]
            hook["clientConfig"] = {"url": f"https://127.0.0.1:{self.port}{path}"}
        return obj


class Replica:
    def __init__(self, process, port, has_tls=True):
        self.process = process
        self.port = port
        self._url = f"{'https' if has_tls else 'http'}://127.0.0.1:{port}"

    def request(self, method, path, **options):
        """Like the kubelet's probes, this verifies no certificate and reuses no connection."""
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        with urllib3.PoolManager(cert_reqs="CERT_NONE", retries=False, timeout=20) as pools:
            return pools.request(method, self._url + path, **options)

    def status_of(self, path):
        try:
            return self.request("GET", path).status
        except urllib3.exceptions.HTTPError:
            return None

    def ready(self):
        self.process.wait_until(lambda: self.status_of("/readyz") == 200, "/readyz")
        return self

    def metrics(self):
        lines = self.request("GET", "/metrics").data.decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def events(self):
        return [json.loads(line) for line in self.process.log.splitlines()]
