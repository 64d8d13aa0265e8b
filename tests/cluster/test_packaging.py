"""Each way of installing gives programs that work outside the checkout."""

import re
import shutil
import subprocess
import sys

import pytest

from tests import builders as b
from tests.sandbox import store
from tests.sandbox.chart import ROOT
from tests.sandbox.installation import Replica
from tests.sandbox.processes import SCRIPTS, free_port

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
PIP = [sys.executable, "-m", "pip", "--quiet"]

pytestmark = pytest.mark.timeout(900)


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def by_dockerfile(source, venv):
    """Its first stage, step by step, with only the folders changed."""
    work = source.parent / "src"
    work.mkdir()
    for instruction, rest in re.findall(r"^(COPY|RUN) (.*)", DOCKERFILE.split("\nFROM ")[1], re.M):
        if instruction == "COPY":
            *names, target = rest.split()
            run("cp", "-r", *names, work / target, cwd=source)
        else:
            script = rest.replace("/opt/raykueue", str(venv)).replace(
                "python3 -m", f"{sys.executable} -m"
            )
            run("sh", "-c", script, cwd=work)
    shutil.rmtree(work)


def install(venv, what):
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(
        *PIP,
        "--python",
        venv / "bin/python",
        "install",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
        what,
    )


def by_wheel(source, venv):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", source / "dist", source)
    install(venv, next((source / "dist").iterdir()))


def by_git(source, venv):
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Test"]):
        run("git", *command, cwd=source)
    install(venv, f"git+file://{source}")


@pytest.mark.parametrize("way", [by_dockerfile, by_wheel, by_git])
def test_installing(plane, ns, tmp_path, way):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__"))
    way(source, venv)
    shutil.rmtree(source)

    store.create(plane, b.local_queue("main", ns, default="true"))
    for command in (
        ["kubectl-raykueue", "queues", "-n", ns],
        ["kubectl_complete-raykueue", "queued", "-n", ns, "-q", ""],
    ):
        assert b"main" in subprocess.check_output(
            [venv / "bin" / command[0], *command[1:]], env=plane.env(), cwd=tmp_path
        )
    run(venv / "bin/raykueue-dashboard-controller", "--version")
    entry_point, port = re.search(r'ENTRYPOINT \["(.*)"\]', DOCKERFILE)[1], free_port()
    process = plane.spawn(
        venv / "bin" / entry_point, f"--port={port}", f"--cert-dir={plane.cert_dir}"
    )
    reply = (
        Replica(process, port)
        .ready()
        .request("POST", "/mutate", json=b.admission_review(b.ray(namespace=ns)))
    )
    process.kill()
    assert "patch" in reply.json()["response"]


def test_hadolint_accepts_the_dockerfile():
    assert subprocess.run([SCRIPTS / "hadolint", ROOT / "Dockerfile"]).returncode == 0
