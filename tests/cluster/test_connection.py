"""The plugin picks what kubectl picks, and says in one line when it cannot connect."""

import base64
import os
import pty
import shlex
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
import yaml

from raykueue.client.flags import ConnectionFlags
from raykueue.client.http import Client
from raykueue.errors import Unreachable
from raykueue_certs.issuing import new_ca
from tests.support import builders as b
from tests.support.sandbox import store
from tests.support.sandbox.front import Front
from tests.support.sandbox.processes import SCRIPTS, free_port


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


@pytest.fixture
def front(plane):
    with Front(plane) as front:
        yield front


COMMANDS = (["get", "rayclusters", "-o", "name"], ["raykueue", "status", "-o", "name"])


def in_turn(plane, kubeconfig, *flags, **env):
    """kubectl's own result, and then the plugin's."""
    for command in COMMANDS:
        yield plane.kubectl(*command, *flags, env={"KUBECONFIG": kubeconfig, **env}, check=False)


def both(plane, kubeconfig, *flags):
    results = list(in_turn(plane, kubeconfig, *flags))
    assert [each.returncode for each in results] == [0, 0], results
    return [each.stdout for each in results]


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
    missing_plugin = exec_user(tmp_path, "")
    missing_plugin["exec"] |= {"command": "no-such-login", "installHint": "brew install it"}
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
            "cannot load the CA": config("g", cluster={"certificate-authority": "broken"}),
            "must match": config("h", {"client-certificate": "other.crt", "client-key": "broken"}),
            "may have expired": config("d", {"token": "stale"}),
            "returned 3": config("e", exec_user(tmp_path, "sys.exit(3)")),
            "brew install it": config("f", missing_plugin),
        }
        for cause, path in cases.items():
            result = plane.kubectl(
                "raykueue", command, "--request-timeout=1s", env={"KUBECONFIG": path}, check=False
            )
            [line] = result.stderr.splitlines()
            assert (result.returncode, result.stdout) == (1, "")
            assert cause in line


def test_no_token_is_sent_over_plain_http(plane, config):
    with Front(plane, tls=False) as front:
        for result in in_turn(plane, config(cluster={"server": front.url})):
            assert (result.returncode, front.take("Authorization")) == (0, {""})


@pytest.mark.parametrize(("content", "sent"), [(None, "inline"), ("filed\n", "filed")])
def test_a_token_beside_a_token_file(plane, config, front, tmp_path, content, sent):
    if content:
        (tmp_path / "t").write_text(content)
    path = config(user={"token": "inline", "tokenFile": "t"}, cluster={"server": front.url})
    for result in in_turn(plane, path):
        assert (result.returncode, front.take("Authorization")) == (0, {f"Bearer {sent}"})


def test_impersonation(plane, config, front):
    flags = "--as=ada", "--as-group=one", "--as-group=two"
    for result in in_turn(plane, config(cluster={"server": front.url}), *flags):
        assert (result.returncode, front.take("Impersonate-Group")) == (0, {"one, two"})


@pytest.mark.parametrize(
    ("variables", "proxied"),
    [
        ({}, True),
        ({"NO_PROXY": "*.corp.test"}, False),
        ({"NO_PROXY": ".corp.test"}, False),
        ({"NO_PROXY": "other.test, Corp.Test:6443"}, False),
        ({"NO_PROXY": "corp.test:443,orp.test,.api.corp.test"}, True),
        ({"NO_PROXY": "corp.test", "no_proxy": "other.test"}, False),
        ({"NO_PROXY": "other.test", "no_proxy": "corp.test"}, True),
    ],
)
def test_proxy_variables(plane, config, variables, proxied):
    path = config(cluster={"server": "https://api.corp.test:6443"})
    with Front(plane, tls=False) as proxy:
        address = proxy.url.replace("//", "//me:p%40ss@")
        env = {"HTTPS_PROXY": address, "NO_PROXY": "", "no_proxy": "", **variables}
        for _ in in_turn(plane, path, "--request-timeout=1s", **env):
            assert proxy.take("Proxy-Authorization") == (
                {"Basic bWU6cEBzcw=="} if proxied else set()
            )


def test_a_401_runs_the_credential_plugin_again(plane, config, front, tmp_path):
    ran = tmp_path / "ran"
    script = (
        f"token = 'fresh' if os.path.exists('{ran}') else 'stale'; open('{ran}', 'w')\n"
        "print(json.dumps(json.loads(os.environ['KUBERNETES_EXEC_INFO']) | "
        "{'status': {'token': token}}))"
    )
    front.intercept = lambda it: it.headers["Authorization"] == "Bearer stale" and it.reply(401)
    path = config(user=exec_user(tmp_path, script), cluster={"server": front.url})
    for result in in_turn(plane, path):
        assert (result.returncode, front.take("Authorization")) == (
            0,
            {"Bearer stale", "Bearer fresh"},
        )
        ran.unlink()


def test_a_credential_plugin_that_fails_on_a_terminal_is_named(config, tmp_path):
    path = config(user=exec_user(tmp_path, "sys.exit('please log in')"))
    controller, terminal = pty.openpty()
    command = [SCRIPTS / "kubectl-raykueue", "status", "--kubeconfig", path]
    status = subprocess.call(command, stdin=terminal, stdout=terminal, stderr=terminal)
    said = os.read(controller, 4096).decode()
    os.close(terminal), os.close(controller)
    assert (status, "please log in" in said, "NoneType" in said) == (1, True, False)
    assert "/login failed" in said


def test_a_307_is_followed(plane, ns, config, front):
    store.create(plane, b.ray(namespace=ns))
    front.intercept = lambda it: (
        it.path.startswith("/moved") or it.reply(307, b"", {"Location": f"/moved{it.path}"})
    )
    path = config(cluster={"server": front.url}, namespace=ns)
    assert both(plane, path) == ["raycluster.ray.io/work\n"] * 2
    assert front.take("Authorization") == {f"Bearer {plane.tokens['admin']}"}


# A short request is cut while it waits for the answer. A long one is cut while it is being sent,
# which TLS reports as another kind of error.
@pytest.mark.parametrize("size", [1, 2**24], ids=["sent", "sending"])
def test_a_request_that_the_server_hangs_up_on_is_tried_again(config, front, size):
    client = Client(ConnectionFlags(config(cluster={"server": front.url})))
    body = {"text": "x" * size}

    def hang_up_on_the_first(request):
        if len(front.requests) > 1:
            request.reply(200, request.rfile.read(int(request.headers["Content-Length"])))

    front.intercept = hang_up_on_the_first
    assert client.send("POST", "/echo", body) == body

    front.requests, front.intercept = [], lambda request: None
    with pytest.raises(Unreachable, match="POST /echo"):
        client.send("POST", "/echo", body)
    # Each kind of error gets one more try.
    assert len(front.requests) in (2, 3)


def test_the_timeout_is_for_the_whole_request(plane, config, front):
    def trickle(request):
        if "/rayclusters" in request.path:
            request.reply(200, b"")
            for _ in range(100):
                request.wfile.write(b" ")
                time.sleep(0.2)
            request.wfile.write(b'{"kind": "List", "apiVersion": "v1", "items": []}')

    front.intercept = trickle
    kubectl, ours = in_turn(plane, config(cluster={"server": front.url}), "--request-timeout=2s")
    assert (kubectl.returncode, ours.returncode) == (1, 1)
    assert "timed out (GET /apis/ray.io/v1/namespaces/default/rayclusters)" in ours.stderr


@pytest.mark.parametrize("has_kubeconfig", [True, False])
def test_in_a_pod_its_own_namespace_is_the_default(plane, ns, config, has_kubeconfig):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace, for the service account's files")
    store.create(plane, b.ray(namespace=ns))
    folder = "/var/run/secrets/kubernetes.io/serviceaccount"
    mount = (
        f"mount -t tmpfs none /var/run && mkdir -p {folder} && cd {folder} "
        f"&& cp {plane.folder}/ca.crt . "
        f"&& printf {plane.tokens['admin']} > token && printf {ns} > namespace"
    )
    script = " && ".join([mount, *(shlex.join(["kubectl", *each]) for each in COMMANDS)])
    env = plane.env(
        KUBECONFIG=config() if has_kubeconfig else "/nowhere",
        KUBERNETES_SERVICE_HOST="127.0.0.1",
        KUBERNETES_SERVICE_PORT=str(plane.port),
    )
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], env=env, capture_output=True, text=True
    )
    assert result.stdout == "raycluster.ray.io/work\n" * 2, result.stderr


def test_no_key_is_left_in_a_file(plane, config, tmp_path):
    pair = plane.client_certificate("CN=someone,O=system:masters")
    user = {"client-certificate-data": pair.certificate_pem, "client-key-data": pair.key_pem}
    user = {key: base64.b64encode(value).decode() for key, value in user.items()}
    (temporary := tmp_path / "tmp").mkdir()
    plane.kubectl(
        "raykueue", "status", env={"KUBECONFIG": config(user=user), "TMPDIR": str(temporary)}
    )
    assert list(temporary.iterdir()) == []


def test_no_connection_loads_a_certificate_beside_another(plane, config, tmp_path):
    """Threads that do so crash OpenSSL, but only now and then. So the files are taken away."""
    pair = plane.client_certificate("CN=someone,O=system:masters")
    files = {"a": plane.ca.certificate_pem, "c": pair.certificate_pem, "k": pair.key_pem}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    user = {"client-certificate": "c", "client-key": "k"}
    path = config(user=user, cluster={"certificate-authority": "a"})
    client = Client(ConnectionFlags(kubeconfig=path))
    for name in files:
        (tmp_path / name).unlink()
    assert client.get("/api/v1/namespaces/default")["kind"] == "Namespace"


def test_a_replaced_ca_is_read_again(plane, config, tmp_path):
    (tmp_path / "a").write_bytes(new_ca(datetime.now(UTC)).certificate_pem)
    client = Client(ConnectionFlags(kubeconfig=config(cluster={"certificate-authority": "a"})))
    with pytest.raises(Unreachable, match="not trusted"):
        client.get("/api/v1/namespaces/default")
    (tmp_path / "a").write_bytes(plane.ca.certificate_pem)
    assert client.get("/api/v1/namespaces/default")["kind"] == "Namespace"
