"""`make demo` and `make sandbox`."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

from tests.support.company.cluster import add_contexts, company
from tests.support.sandbox import crds, stand_in, store
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.control_plane import ControlPlane, exit_on_signals
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.ui import Ui

_APPLY = "kubectl apply -f manifests/examples/"
_STEPS = [
    (
        "Before submitting: what will it cost, and will it start?",
        "kubectl raykueue check -f manifests/examples/raycluster.yaml",
        0,
    ),
    (
        "A RayCluster with no queue label gets its namespace's default queue.",
        _APPLY + "raycluster.yaml -o jsonpath='{.metadata.labels}{\"\\n\"}'",
        0,
    ),
    (
        "A Cohort with no weight gets one.",
        _APPLY + "cohort.yaml -o jsonpath='{.spec.fairSharing}{\"\\n\"}'",
        0,
    ),
    ("The legacy rayNodeType label is refused.", _APPLY + "legacy-raycluster.yaml", 1),
    (
        "What Ray work is there? (With no Kueue running, nothing queues the new cluster.)",
        "kubectl raykueue status -A",
        0,
    ),
    ("Why is that cluster waiting?", "kubectl raykueue why label-sweep -n vision", 0),
    (
        "This one was admitted. Why does it not run?",
        "kubectl raykueue why distill-4 -n retail",
        0,
    ),
    (
        "If urgent work could preempt, whom would it evict?",
        "kubectl raykueue simulate -f manifests/examples/urgent.yaml",
        0,
    ),
    ("Who gets what share?", "kubectl raykueue cohorts", 0),
]


def is_of_retail(obj):
    """A team whose cluster runs out of memory, with its queues and flavor."""
    names = obj["metadata"].get("namespace"), obj["metadata"]["name"]
    return "retail" in names and obj["kind"] != "Event"


def start(plane):
    crds.install_ray(plane)
    crds.install_kueue(plane)
    store.load_recording(plane, "example-0.19")
    store.load_recording(plane, "running-0.19", is_of_retail)
    Installation(plane).apply().start_webhook().ready()


def show(plane):
    for title, command, expected in _STEPS:
        print(f"\n# {title}\n$ {command}", flush=True)
        status = subprocess.run(shlex.split(command), env=plane.env(), cwd=ROOT).returncode
        if status != expected:
            sys.exit(f"The demo failed: that command exited with {status}, not {expected}.")


def stay(plane):
    stand_in.start(plane)
    print("A stand-in for the two queues and admits what you submit. It starts no pod.")
    tools = os.pathsep.join(plane.env()["PATH"].split(os.pathsep)[:2])
    print("\nIn another terminal:\n")
    print(f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
    print(f'  export PATH={shlex.quote(tools)}:"$PATH"')
    print("  kubectl raykueue status -A\n")
    print("docs/tutorial-engineer.md goes on from here. Ctrl-C removes the sandbox.\n")
    # The tutorials' answers would change with its nodes and its history, so it is a second cluster.
    print("Making up a busier cluster, with a week of history, for the web page...", flush=True)
    with company() as busy:
        stand_in.start(busy)
        add_contexts(busy, plane.kubeconfig)
        page = Ui(plane.spawn, "--context=company")
        print(f"\n  {page.address}\n")
        print("Commands reach that cluster with --context=company, or --context=company-tenant.")
        sys.stdout.flush()
        signal.pause()


def main():
    exit_on_signals()
    print("Starting etcd, kube-apiserver and the webhook on loopback...", flush=True)
    with suppress(KeyboardInterrupt), ControlPlane() as plane:
        start(plane)
        print(
            "The queues and jobs are recorded state, from Kueue v0.19.2. No Kueue or KubeRay runs."
        )
        (stay if "--stay" in sys.argv else show)(plane)


if __name__ == "__main__":
    main()
