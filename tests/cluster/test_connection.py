"""The plugin picks what kubectl picks, and says in one line when it cannot connect."""

import socket
import sys
from datetime import UTC, datetime

import pytest
import yaml

from raykueue_certs.issuing import new_ca
from tests import builders as b
from tests.sandbox import store
from tests.sandbox.processes import free_port


@pytest.fixture
def config(plane, tmp_path):
    def write(name="config", user=None, cluster=None, namespace=None):
        data = yaml.safe_load(plane.kubeconfig.read_text())
        data["current-context"] = data["contexts"][0]["name"] = name
        data["contexts"][0]["context"]["namespace"] = namespace
        data["users"][0]["user"] = user or data["users"][0]["user"]
        data["clusters"][0]["cluster"] |= cluster or {}
        (tmp_path / name).write_text(yaml.safe_dump(data))
        return str(tmp_path / name)

    return write


def both(plane, kubeconfig, *flags):
    env = {"KUBECONFIG": kubeconfig}
    commands = (["get", "rayclusters"], ["raykueue", "status"])
    return [plane.kubectl(*command, "-o", "name", *flags, env=env).stdout for command in commands]


def test_several_files_merge_as_in_kubectl(plane, ns, config, tmp_path):
    store.create(plane, b.ray(namespace=ns))
    (tmp_path / "empty").touch()
    first, second = (
        config("first", namespace=ns),
        config("second", {"token": "wrong"}, namespace="kube-system"),
    )
    files = f"{tmp_path}/missing:{tmp_path}/empty:{first}:{second}"
    assert both(plane, files) == ["raycluster.ray.io/work\n"] * 2
    assert both(plane, files, "--context=second") == [""] * 2
    assert both(plane, second, "--kubeconfig", first) == ["raycluster.ray.io/work\n"] * 2


def exec_user(tmp_path, script):
    (tmp_path / "login").write_text(f"#!{sys.executable}\nimport json, os, sys\n{script}")
    (tmp_path / "login").chmod(0o755)
    api = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": api, "command": "./login", "interactiveMode": "Never"}}


@pytest.mark.parametrize(
    "way", ["exec token", "exec certificate", "certificate files", "token file", "oidc"]
)
def test_credentials(plane, ns, config, tmp_path, way):
    store.create(plane, b.ray(namespace=ns))
    pair, token = plane.client_certificate("CN=someone,O=system:masters"), plane.tokens["admin"]
    for name, content in {
        "c": pair.certificate_pem,
        "k": pair.key_pem,
        "t": token.encode(),
    }.items():
        (tmp_path / name).write_bytes(content)
    status = {"token": token}
    if way == "exec certificate":
        status = {
            "clientCertificateData": pair.certificate_pem.decode(),
            "clientKeyData": pair.key_pem.decode(),
        }
    script = (
        "print(json.dumps(json.loads(os.environ['KUBERNETES_EXEC_INFO']) | "
        f"{{'status': {status}}}))"
    )
    if way == "oidc":
        account = ["create", "serviceaccount", "oidc", "-n", ns]
        plane.kubectl(*account)
        plane.kubectl(
            "create",
            "rolebinding",
            "oidc",
            "-n",
            ns,
            "--clusterrole=cluster-admin",
            f"--serviceaccount={ns}:oidc",
        )
        token = plane.kubectl("create", "token", "oidc", "-n", ns).stdout.strip()
    provider = {"id-token": token, "client-id": "x", "idp-issuer-url": "https://127.0.0.1:1"}
    user = {
        "certificate files": {"client-certificate": "c", "client-key": "k"},
        "token file": {"tokenFile": "t"},
        "oidc": {"auth-provider": {"name": "oidc", "config": provider}},
    }.get(way) or exec_user(tmp_path, script)
    assert both(plane, config(user=user, namespace=ns)) == ["raycluster.ray.io/work\n"] * 2


@pytest.mark.parametrize("command", ["status", "cohorts", "doctor"])
def test_failures_name_their_cause_in_one_line(plane, config, tmp_path, command):
    (tmp_path / "broken").write_text("a: [")
    (tmp_path / "other.crt").write_bytes(new_ca(datetime.now(UTC)).certificate_pem)
    missing_plugin = {"exec": {"command": "no-such-login", "installHint": "brew install it"}}
    with socket.create_server(("127.0.0.1", 0)) as mute:
        cases = {
            "no kubeconfig at": str(tmp_path / "missing"),
            "not valid YAML": str(tmp_path / "broken"),
            "Connection refused": config(
                "a", cluster={"server": f"https://127.0.0.1:{free_port()}"}
            ),
            "timed out": config(
                "b", cluster={"server": f"https://127.0.0.1:{mute.getsockname()[1]}"}
            ),
            "not trusted": config("c", cluster={"certificate-authority": "other.crt"}),
            "may have expired": config("d", {"token": "stale"}),
            "failed with status 3": config("e", exec_user(tmp_path, "sys.exit(3)")),
            "brew install it": config("f", missing_plugin),
        }
        for cause, path in cases.items():
            result = plane.kubectl(
                "raykueue", command, "--request-timeout=1s", env={"KUBECONFIG": path}, check=False
            )
            [line] = result.stderr.splitlines()
            assert (result.returncode, result.stdout) == (1, "")
            assert cause in line
