"""A real Kueue controller in the sandbox, with its own webhooks registered."""

import base64
import os
import shutil
from pathlib import Path

from raykueue.k8s import resources
from raykueue.k8s.resources import KUEUE_GROUP, Resource
from tests.support import builders as b
from tests.support.sandbox import crds
from tests.support.sandbox.processes import free_port

BINARY = os.environ.get("RAYKUEUE_TEST_KUEUE")

# Kueue reads key pairs from these fixed folders, the first even with metrics off.
_METRICS_CERTIFICATES = Path("/etc/kueue/metrics/certs")
_VISIBILITY_CERTIFICATES = Path("/visibility")
_UNUSED_KINDS = {
    "Topology": "topologies",
    "MultiKueueCluster": "multikueueclusters",
    "MultiKueueConfig": "multikueueconfigs",
    "ProvisioningRequestConfig": "provisioningrequestconfigs",
}
_MUTATED = (*resources.QUEUEABLE, resources.CLUSTER_QUEUES, resources.FLAVORS, resources.WORKLOADS)


class Kueue:
    def __init__(self, plane, visibility=False, **settings):
        self.plane, self.webhook_port, self._visibility_port = plane, free_port(), free_port()
        unused = (
            Resource(kind, KUEUE_GROUP, plural, ("v1beta2",), False)
            for kind, plural in _UNUSED_KINDS.items()
        )
        crds.install_schemaless(plane, *unused)
        self._lend_certificates(_METRICS_CERTIFICATES)
        if visibility:
            self._lend_certificates(_VISIBILITY_CERTIFICATES)
        config_map = b.kueue_config(
            namespace="kueue-system",
            leaderElection={"leaderElect": False},
            internalCertManagement={"enable": False},
            health={"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
            metrics={"bindAddress": "0"},
            webhook={
                "host": "127.0.0.1",
                "port": self.webhook_port,
                "certDir": str(plane.cert_dir),
            },
            visibilityServer={"bindAddress": "127.0.0.1", "bindPort": self._visibility_port},
            featureGates={"VisibilityOnDemand": visibility, "DisableWaitForPodsReady": True},
            **{"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}} | settings,
        )
        [text] = config_map["data"].values()
        (config := plane.folder / "kueue.json").write_text(text)
        plane.apply(b.namespace("kueue-system"), config_map)
        self.process = plane.spawn(
            BINARY,
            f"--config={config}",
            f"--kubeconfig={plane.kubeconfig}",
            "--zap-log-level=error",
        )
        plane.apply(
            self._configuration("Mutating", "mutate", _MUTATED),
            self._configuration("Validating", "validate", (*_MUTATED, resources.COHORTS)),
        )
        self.process.wait_until(self._mutates, "Kueue's webhook")
        if visibility:
            self._register_visibility()

    def _lend_certificates(self, folder):
        if not folder.exists():
            outermost = next(
                each for each in [*reversed(folder.parents), folder] if not each.exists()
            )
            folder.mkdir(parents=True)
            self.plane.on_exit(shutil.rmtree, outermost)
            self.plane.write_certificate(folder)

    def _mutates(self):
        probe = self.plane.kubectl(
            "create", "--dry-run=server", "-o", "json", objects=[b.flavor("probe")], check=False
        )
        return "resource-in-use" in probe.stdout

    def _configuration(self, phase, verb, kinds):
        def hook(resource):
            kind, version = resource.kind.lower(), resource.versions[0]
            path = f"{verb}-{resource.group.replace('.', '-')}-{version}-{kind}"
            return {
                "name": f"{verb[0]}{kind}.kb.io",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {
                    "url": f"https://127.0.0.1:{self.webhook_port}/{path}",
                    "caBundle": base64.b64encode(self.plane.ca.certificate_pem).decode(),
                },
                "rules": [
                    {
                        "apiGroups": [resource.group],
                        "apiVersions": [version],
                        "resources": [resource.plural],
                        "operations": ["CREATE"] if verb == "mutate" else ["CREATE", "UPDATE"],
                    }
                ],
            }

        name = f"kueue-{phase.lower()}-webhook-configuration"
        return b.make(
            "admissionregistration.k8s.io/v1",
            f"{phase}WebhookConfiguration",
            name,
            webhooks=list(map(hook, kinds)),
        )

    def _register_visibility(self):
        group = resources.QUEUE_VISIBILITY.group
        service = {"type": "ExternalName", "externalName": "localhost"}
        spec = {
            "group": group,
            "version": "v1beta2",
            "service": {
                "name": "visibility",
                "namespace": "kueue-system",
                "port": self._visibility_port,
            },
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        }
        self.plane.apply(
            b.make("v1", "Service", "visibility", "kueue-system", spec=service),
            b.make("apiregistration.k8s.io/v1", "APIService", f"v1beta2.{group}", spec=spec),
        )
        self.process.wait_until(
            lambda: (
                not self.plane.kubectl(
                    "get", "--raw", f"/apis/{group}/v1beta2", check=False
                ).returncode
            ),
            "the visibility API",
        )
