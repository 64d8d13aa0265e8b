"""The cluster that the kubeconfig names, with namespaces and queues of one run's own."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from raykueue import __version__
from tests.support import builders as b
from tests.support.sandbox.binaries import binary
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.processes import SCRIPTS, free_port, wait_for

IMAGE = os.environ.get("RAYKUEUE_E2E_IMAGE", f"raykueue:{__version__}")
RAY_IMAGE = os.environ.get("RAYKUEUE_E2E_RAY_IMAGE", "rayproject/ray:2.58.2")
KUEUE = f"kueue.x-k8s.io/{os.environ.get('RAYKUEUE_E2E_KUEUE_API', 'v1beta2')}"
RUN_LABEL = "e2e.raykueue.io/run"
# A first start may have to pull Ray's image.
PATIENCE = 600


def run(program, *arguments, stdin=None, check=True):
    command = [shutil.which(program) or binary(program), *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE)
    assert not (check and result.returncode), f"{command} failed: {result.stderr}"
    return result


def kubectl(*arguments, **options):
    return run("kubectl", *arguments, **options)


class Cluster:
    """Its queues count only CPU and memory, so it needs no GPU. `lab` can borrow from `prod`."""

    def __init__(self):
        self.name = f"raykueue-e2e-{secrets.token_hex(3)}"
        self.lab = f"{self.name}-lab"
        self.prod = f"{self.name}-prod"
        self._undo = ExitStack()

    def __enter__(self):
        kubectl("get", "crd", "workloads.kueue.x-k8s.io", "rayjobs.ray.io")
        taken = kubectl("get", "validatingwebhookconfiguration", "raykueue", "--ignore-not-found")
        assert not taken.stdout, (
            "raykueue is installed here already, and a cluster has room for one"
        )
        with ExitStack() as undo:
            for obj in self._set_up():
                kubectl("create", "-f", "-", stdin=json.dumps(obj))
                undo.callback(kubectl, "delete", "-f", "-", stdin=json.dumps(obj))
            undo.callback(
                run, "helm", "uninstall", "raykueue", "-n", self.name, "--ignore-not-found"
            )
            self.helm("install")
            undo.callback(self.delete_jobs)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def _set_up(self):
        own = {RUN_LABEL: self.name}
        yield b.namespace(self.name)
        yield b.flavor(self.name) | {"apiVersion": KUEUE}
        yield b.cohort(self.name, api=KUEUE)
        for team, cpu in ((self.lab, "700m"), (self.prod, "300m")):
            quota = b.resource_group(**{self.name: {"cpu": cpu, "memory": "4Gi"}})
            yield b.cluster_queue(
                team,
                self.name,
                groups=[quota],
                api=KUEUE,
                namespaceSelector={"matchLabels": own},
                preemption={"reclaimWithinCohort": "Any"},
            )
            yield b.namespace(team, labels=own)
            yield b.local_queue("main", team, team, default="true", api=KUEUE)

    def helm(self, verb, chart=ROOT / "manifests/chart", image=IMAGE, **values):
        """The webhook sees only this run's namespaces, and leaves others' queues alone."""
        repository, _, tag = image.rpartition(":")
        values = {
            "image": {"repository": repository, "tag": tag},
            "namespaceSelector": {"matchLabels": {RUN_LABEL: self.name}},
            "modes": {"fair-sharing-weight": "off", "cohort-structure": "off"},
            "dashboard": {"enabled": False},
            "drainSeconds": 2,
            **values,
        }
        run(
            "helm",
            verb,
            "raykueue",
            chart,
            "-n",
            self.name,
            "--wait",
            "-f",
            "-",
            stdin=json.dumps(values),
        )

    def delete_jobs(self):
        for team in (self.lab, self.prod):
            kubectl(
                "delete",
                "rayjobs,rayservices,rayclusters,jobs,deployments,statefulsets,pods,workloads",
                "--all",
                "-n",
                team,
                "--cascade=foreground",
            )


@contextmanager
def forwarded(namespace, target, port):
    """Give a local port that leads to that one."""
    local = free_port()
    command = shutil.which("kubectl") or binary("kubectl"), "port-forward", "-n", namespace
    with subprocess.Popen([*command, target, f"{local}:{port}"], stdout=subprocess.DEVNULL) as it:
        try:
            yield local
        finally:
            it.terminate()


def ray_job(name, namespace, entrypoint, cpu="100m", mode="HTTPMode", **options):
    return ray_work(
        "RayJob", name, namespace, cpu, entrypoint=entrypoint, submissionMode=mode, **options
    )


def ray_work(kind, name, namespace, cpu="100m", **options):
    """It has no queue label, which the webhook gives it. Ray takes its head to have one GPU."""
    head = b.pod_template({"cpu": cpu, "memory": "512Mi"})
    [container] = head["spec"]["containers"]
    container["image"] = RAY_IMAGE
    container["resources"]["limits"] = {"cpu": "1", "memory": "3Gi"}
    job = b.ray(kind, name, namespace, head=head, **options)
    b.cluster_spec(job)["headGroupSpec"]["rayStartParams"] = {
        "object-store-memory": "100000000",
        "num-gpus": "1",
    }
    return Job(job)


class Job:
    """One Ray object: what raykueue says of it, and what the cluster itself shows."""

    def __init__(self, manifest):
        self.manifest = manifest
        self.namespace = manifest["metadata"]["namespace"]
        self.name = manifest["metadata"]["name"]
        self._target = f"{manifest['kind'].lower()}/{self.name}", "-n", self.namespace

    def apply(self):
        return kubectl("apply", "-f", "-", stdin=json.dumps(self.manifest))

    def check(self):
        [item] = self._given("check")["items"]
        return item

    def simulate(self):
        return self._given("simulate")

    def _given(self, command):
        return json.loads(
            plugin(command, "-f", "-", "-o", "json", stdin=json.dumps(self.manifest)).stdout
        )

    def why(self):
        return json.loads(plugin("why", *self._target, "-o", "json").stdout)

    def status(self):
        [row] = json.loads(plugin("status", *self._target, "-o", "json").stdout)["items"]
        return row

    def standing(self):
        """Return the state, cause and verdict, once `status` and `why` give the same."""

        def agreed():
            said = {
                (each["state"], each["cause"], each["verdict"])
                for each in (self.status(), self.why())
            }
            return said.pop() if len(said) == 1 else None

        return wait_for(agreed, seconds=30)

    def wait(self, goal):
        return plugin("wait", *self._target, "--for", goal, "--timeout", f"{PATIENCE - 10}s")

    def stored(self):
        return json.loads(kubectl("get", *self._target, "-o", "json").stdout)

    def until(self, **wanted):
        """Wait for those fields of KubeRay's status, without raykueue."""
        wait_for(
            lambda: wanted.items() <= self.stored().get("status", {}).items(), seconds=PATIENCE
        )

    def logs(self, *flags):
        return plugin("logs", *self._target, *flags)

    def head(self):
        cluster = self.stored()["status"].get("rayClusterName", self.name)
        selector = f"ray.io/cluster={cluster},ray.io/node-type=head"
        found = kubectl("get", "pods", "-n", self.namespace, "-l", selector, "-o", "name")
        return found.stdout.strip()


def plugin(*arguments, stdin=None):
    """What it prints is shown with a test that fails, or with `pytest -s`."""
    result = run(SCRIPTS / "kubectl-raykueue", *arguments, stdin=stdin, check=False)
    if "json" not in arguments:
        print("$ kubectl raykueue", *arguments, f"\n{result.stdout}{result.stderr}")
    return result
