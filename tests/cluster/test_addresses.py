"""Nothing that is staged has an address that leads anywhere. No test here dials one."""

import bz2
import gzip
import ipaddress
import lzma
import re
import subprocess

import pytest

from raykueue.errors import ApiError
from tests.support import builders as b
from tests.support.sandbox import addresses, store
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.processes import wait_for

UNPACK = {".xz": lzma.decompress, ".gz": gzip.decompress, ".bz2": bz2.decompress}
IPV4 = re.compile(rb"\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}(?![0-9]|\.[0-9])")
FIRST_OCTET = re.compile(rb"(?<![0-9.v])[0-9]{1,3}\Z")
# Without the name of its field, an IPv6 address is hard to tell from a time.
IPV6 = re.compile(rb"""(?:IP|ip|ddress|ddresses)["']?: ?\[?["']?([0-9a-fA-F]*:[0-9a-fA-F:]+)""")
# They say where to listen, which proxy to skip, and which range to avoid.
NO_HOSTS = {"0.0.0.0", "::", "192.0.2.0"}
# This is for documentation too, so a policy that fails stores nothing that could be reached.
REFUSED = "2001:db8::1"


def addresses_in(data):
    found = {match[1] for match in IPV6.finditer(data)}
    for rest in IPV4.finditer(data):
        if first := FIRST_OCTET.search(data, max(0, rest.start() - 3), rest.start()):
            found.add(first[0] + rest[0])
    for text in map(bytes.decode, found):
        try:
            yield str(ipaddress.ip_address(text))
        except ValueError:
            continue


def test_the_scan_finds_both_families():
    text = b'{"podIP":"203.0.113.9","ip": "%s","at":"12:10:07","v":"1.2.3"}' % REFUSED.encode()
    assert set(addresses_in(text)) == {"203.0.113.9", REFUSED}


def test_no_file_has_an_address_that_leads_anywhere():
    listed = subprocess.run(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if listed.returncode:
        pytest.skip("this is not a clone")
    found = {
        (name, address)
        for name in listed.stdout.splitlines()
        if (path := ROOT / name).is_file()
        for address in addresses_in(UNPACK.get(path.suffix, bytes)(path.read_bytes()))
        if address not in NO_HOSTS and not re.match(addresses.HARMLESS, address)
    }
    assert not found


def writes(ns, address):
    """Return the method, the path and the body of each write that claims the address."""
    core, named = f"/api/v1/namespaces/{ns}", {"metadata": {"name": ns}}
    pod = named | {"spec": b.pod_template()["spec"]}
    family = "IPv6" if ":" in address else "IPv4"
    host = "localhost" if family == "IPv4" else "nowhere.invalid"
    return [
        ("PUT", f"{core}/pods/{ns}/status", pod | {"status": {"podIP": address}}),
        ("PUT", f"{core}/pods/{ns}/status", pod | {"status": {"podIPs": [{"ip": address}]}}),
        ("POST", f"{core}/endpoints", named | {"subsets": [{"addresses": [{"ip": address}]}]}),
        (
            "POST",
            f"/apis/discovery.k8s.io/v1/namespaces/{ns}/endpointslices",
            named | {"addressType": family, "endpoints": [{"addresses": [address]}]},
        ),
        (
            "POST",
            "/api/v1/nodes",
            named | {"status": {"addresses": [{"type": "InternalIP", "address": address}]}},
        ),
        (
            "POST",
            f"{core}/services",
            named | {"spec": {"type": "ExternalName", "externalName": host}},
        ),
    ]


def test_a_sandbox_stores_no_other_address(plane, ns):
    def refusals(address):
        for method, path, body in writes(ns, address):
            try:
                plane.api.client.send(method, path, body, {"dryRun": "All"})
                yield ""
            except ApiError as error:
                yield str(error)

    store.create(plane, b.make("v1", "Pod", ns, ns, spec=b.pod_template()["spec"]))
    wait_for(lambda: all(addresses.REFUSAL in said for said in refusals(REFUSED)))
    assert not any(refusals(addresses.POD))
    service = b.make("v1", "Service", ns, ns, spec={"ports": [{"port": 80}]})
    assert re.match(addresses.HARMLESS, store.create(plane, service)["spec"]["clusterIP"])
