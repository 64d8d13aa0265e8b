"""The addresses that staged objects may have, and the policy that holds a sandbox to them.

Asked to proxy, an API server dials whatever a pod, an endpoint or a node claims, on the network of
the machine that it runs on. These ranges are for documentation (RFC 5737), and so go nowhere. The
third of them, 192.0.2.0/24, is left out, because some virtual machines have it as their network.
"""

POD = "203.0.113.1"
SERVICE_RANGE = "198.51.100.0/24"
# Loopback is for the servers that tests start.
HARMLESS = r"^((203[.]0[.]113|198[.]51[.]100|127[.]0[.]0)[.][0-9]+|::1|localhost)$"
REFUSAL = "a sandbox stores only addresses that go nowhere, such as those of 203.0.113.0/24"

_NAME = "harmless-addresses"
_API = "admissionregistration.k8s.io/v1"
_OK = f"matches('{HARMLESS}')"
_TESTS = {
    "Pod": f"object.?status.?podIPs.orValue([]).all(it, it.ip.{_OK})",
    "Node": f"object.?status.?addresses.orValue([]).all(it, it.address.{_OK})",
    "Service": f"object.spec.?externalName.orValue('localhost').{_OK}",
    "Endpoints": "object.?subsets.orValue([]).all(subset, (subset.?addresses.orValue([]) + "
    f"subset.?notReadyAddresses.orValue([])).all(it, it.ip.{_OK}))",
    "EndpointSlice": "object.endpoints == null || "
    f"object.endpoints.all(endpoint, endpoint.addresses.all(it, it.{_OK}))",
}
# A pod is created with no status.
_RESOURCES = ["pods/status", "nodes", "nodes/status", "services", "endpoints", "endpointslices"]


def install_policy(plane):
    rule = {
        "apiGroups": ["", "discovery.k8s.io"],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": _RESOURCES,
    }
    validations = [
        {"expression": f"request.kind.kind != '{kind}' || {test}", "message": REFUSAL}
        for kind, test in _TESTS.items()
    ]
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": validations}
    binding = {"policyName": _NAME, "validationActions": ["Deny"]}
    for plural, spec in (("policies", policy), ("policybindings", binding)):
        body = {"metadata": {"name": _NAME}, "spec": spec}
        plane.api.client.send("POST", f"/apis/{_API}/validatingadmission{plural}", body)
