"""`check` and `simulate` take an ordinary object of every kind that the API server serves."""

import base64
from datetime import UTC, datetime

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from raykueue.k8s.objects import group_of
from raykueue_certs.issuing import new_ca
from tests.support import builders as b
from tests.support.cases import CASES
from tests.support.sandbox import store


def creatable(plane):
    """Yield the API version, the path and the entry in discovery of each kind, by version."""
    get = plane.api.client.get
    versions = [each["groupVersion"] for api in get("/apis")["groups"] for each in api["versions"]]
    for version, root in [("v1", "/api/v1"), *((each, f"/apis/{each}") for each in versions)]:
        for entry in get(root)["resources"]:
            if "create" in entry["verbs"] and "/" not in entry["name"]:
                yield version, root, entry


def signing_request():
    request = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string("CN=a"))
    signed = request.sign(new_ca(datetime.now(UTC)).key, hashes.SHA256())
    return base64.b64encode(signed.public_bytes(serialization.Encoding.PEM)).decode()


def samples(ns):
    text = (CASES / "every-kind.yaml").read_text()
    written = yaml.safe_load(text.replace("NAMESPACE", ns).replace("REQUEST", signing_request()))
    labels = {"kueue.x-k8s.io/queue-name": ns}
    kinds = ("RayCluster", "RayJob", "RayService", "RayCronJob")
    return [*written, *(b.ray(kind, ns, ns, labels=labels) for kind in kinds)]


def sample_of(every, version, entry, ns):
    group = version.rpartition("/")[0]
    alike = [obj for obj in every if (group_of(obj), obj["kind"]) == (group, entry["kind"])]
    assert alike, f"every-kind.yaml needs a {entry['kind']} of {version}"
    obj = max(alike, key=lambda each: each["apiVersion"] == version)
    metadata = obj.get("metadata", {"name": ns}) | (
        {"namespace": ns} if entry["namespaced"] else {}
    )
    return obj | {"apiVersion": version, "metadata": metadata}


def test_no_valid_object_is_refused(plane, ns, plugin, saved):
    every, objects = samples(ns), {}
    store.create(plane, b.make("v1", "Pod", "to-bind", ns, spec=b.pod_template()["spec"]))
    for version, root, entry in creatable(plane):
        obj = sample_of(every, version, entry, ns)
        scope = f"/namespaces/{ns}" if entry["namespaced"] else ""
        strictly = {"dryRun": "All", "fieldValidation": "Strict"}
        plane.api.client.send("POST", f"{root}{scope}/{entry['name']}", obj, strictly)
        objects.setdefault((group_of(obj), obj["kind"]), []).append(obj)
    assert len(objects) > 65

    live = ["--kubeconfig", plane.kubeconfig]
    snapshot = saved(b.namespace(ns), whole=True)
    # One input has the newest version of each kind, and the other the oldest.
    for index in (0, -1):
        file = saved(*(versions[index] for versions in objects.values()))
        for source in (live, ["--offline"], ["--snapshot", snapshot]):
            for command in ("check", "simulate", "cohorts"):
                ran = plugin(command, *source, "-f", file)
                assert ran.status == 0, f"{command} {source}:\n{ran.out}{ran.err}"
