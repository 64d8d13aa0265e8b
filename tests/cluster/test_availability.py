"""Replicas are processes behind a forwarder, with the chart's arguments and service account."""

import base64
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from raykueue.k8s import installation, resources
from raykueue_certs import issuing
from tests.support import builders as b
from tests.support.sandbox import chart, store
from tests.support.sandbox.deployment import SECRET, Deployment, served_by, steady_writes
from tests.support.sandbox.forwarder import Forwarder
from tests.support.sandbox.processes import free_port, wait_for


@contextmanager
def deployed(plane, replicas):
    plane.apply(b.namespace("team"), b.local_queue(default="true"))
    with Forwarder() as service:
        deployment = Deployment(plane, service)
        deployment.installation.apply()
        deployment.scale_up(replicas)
        deployment.wait_until_called()
        yield deployment


@pytest.fixture(scope="module")
def shared_deployment(own_plane):
    with deployed(own_plane, 3) as deployment:
        yield deployment


@pytest.fixture
def deployment(shared_deployment):
    """Once the API server trusts whatever CA the test before left."""
    shared_deployment.wait_until_called()
    return shared_deployment


@pytest.fixture
def doomed(fresh_plane):
    with deployed(fresh_plane, 1) as deployment:
        yield deployment


def test_replicas_that_start_together_agree_on_one_ca(fresh_plane):
    with deployed(fresh_plane, 3) as deployment:
        assert len(issuing.certificates_in(deployment.secret()["ca.crt"])) == 1
        assert deployment.serves_other_than(b"")


def test_a_rolling_restart(deployment):
    with steady_writes(deployment.plane):
        for _ in range(3):
            deployment.scale_up()
            deployment.stop_oldest()


def test_a_leaf_renewal(deployment):
    before = deployment.secret()
    ca = issuing.KeyPair.read(before["ca.crt"], before["ca.key"])
    hosts = ["127.0.0.1", f"{installation.SERVICE}.{installation.NAMESPACE}.svc"]
    aged = issuing.new_leaf(ca, hosts, datetime.now(UTC) - timedelta(days=300))
    with steady_writes(deployment.plane):
        deployment.plant(tls_crt=aged.certificate_pem, tls_key=aged.key_pem)
        wait_for(lambda: deployment.serves_other_than(before["tls.crt"]))
    after = deployment.secret()
    assert after["ca.crt"] == before["ca.crt"]
    assert after["tls.crt"] != aged.certificate_pem


@pytest.mark.parametrize("reason", ["near expiry", "corrupt", "deleted"])
def test_a_ca_rollover(deployment, reason):
    before = deployment.secret()
    aged = issuing.new_ca(datetime.now(UTC) - timedelta(days=3600))
    with steady_writes(deployment.plane):
        if reason == "deleted":
            store.delete(deployment.plane, SECRET)
        elif reason == "corrupt":
            deployment.plant(ca_crt=b"junk", ca_key=b"junk", tls_key=b"junk")
        else:
            deployment.plant(ca_crt=aged.certificate_pem, ca_key=aged.key_pem)
        wait_for(lambda: deployment.serves_other_than(before["tls.crt"]))
    assert deployment.secret()["ca.key"] not in (before["ca.key"], aged.key_pem)


def test_an_overwritten_bundle_is_repaired(deployment):
    plane = deployment.plane
    change = '[{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": "anVuaw=="}]'
    plane.kubectl("patch", "validatingwebhookconfiguration/raykueue", "--type=json", "-p", change)

    def bundle():
        hook = plane.api.get(resources.VALIDATING_WEBHOOKS, None, "raykueue")["webhooks"][0]
        return base64.b64decode(hook["clientConfig"]["caBundle"])

    wait_for(lambda: bundle() == deployment.secret()["ca.crt"])


def test_with_every_replica_down(doomed):
    plane = doomed.plane
    running = store.create(plane, b.with_metadata(b.ray("RayJob"), finalizers=["example.com/hold"]))
    for replica in doomed.replicas:
        replica.process.kill()

    error = 'Internal error occurred: failed calling webhook "new-ray-work.raykueue.io"'
    assert error in plane.apply(b.ray(), check=False).stderr
    assert error in (chart.ROOT / "docs" / "operations.md").read_text()
    plane.apply(b.owned_by(b.ray(name="work-child"), running), b.cohort("c"), b.local_queue("more"))
    store.patch(plane, running, {"spec": {"suspend": True}})
    store.delete(plane, running)
    store.patch(plane, running, {"metadata": {"finalizers": None}})
    assert store.read(plane, running) is None


def test_a_secret_that_is_not_its_own_is_never_overwritten(doomed):
    plane = doomed.plane
    before = store.patch(
        plane, SECRET, {"metadata": {"labels": None}, "data": {"ca.key": "anVuaw=="}}
    )
    process = doomed.installation.start_webhook(port=free_port()).process
    assert process.popen.wait(60) == 1
    assert "is not raykueue's" in process.log
    assert store.read(plane, SECRET) == before


def test_cert_dir_follows_a_symlink_swap_and_ignores_half_a_pair(deployment, tmp_path):
    plane = deployment.plane
    (tmp_path / "..data").symlink_to(plane.write_certificate(tmp_path / "one"))
    for name in ("tls.crt", "tls.key"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    replica = deployment.installation.start_webhook(
        f"--cert-dir={tmp_path}", port=free_port()
    ).ready()

    (tmp_path / "..next").symlink_to(plane.write_certificate(tmp_path / "two"))
    (tmp_path / "..next").replace(tmp_path / "..data")
    second = (tmp_path / "tls.crt").read_bytes()
    wait_for(lambda: served_by(replica) == second)

    third = plane.write_certificate(tmp_path / "three")
    (tmp_path / "tls.crt").write_bytes((third / "tls.crt").read_bytes())
    wait_for(lambda: "kept the old certificate" in replica.process.log)
    assert served_by(replica) == second
    (tmp_path / "tls.key").write_bytes((third / "tls.key").read_bytes())
    wait_for(lambda: served_by(replica) == (third / "tls.crt").read_bytes())
