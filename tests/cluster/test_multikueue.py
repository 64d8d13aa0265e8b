"""`why` follows work from a MultiKueue manager to the cluster that took it."""

import json

import yaml

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.cases import load
from tests.support.sandbox import store


def put(plane, *objects):
    made = {}
    for obj in objects:
        if obj["kind"] == "Workload":
            obj = b.owned_by(obj, made[obj["metadata"]["ownerReferences"][0]["kind"]])
        made[obj["kind"]] = store.create(plane, obj)


def test_why_follows_the_work_where_there_is_a_context(own_plane, fresh_plane, tmp_path):
    manager, worker = own_plane, fresh_plane
    put(manager, b.namespace("lab"), *load("every-kueue/multikueue-no-taker.yaml")["items"])
    job = b.ray("RayJob", "demo", "lab", "missing", suspend=True)
    put(worker, *s.team("lab", 4), job, b.workload(job, queue="missing"))
    theirs = yaml.safe_load(worker.kubeconfig.read_text())
    for section in ("clusters", "users", "contexts"):
        theirs[section][0]["name"] = "east"
    theirs["contexts"][0]["context"] = {"cluster": "east", "user": "east"}
    (east := tmp_path / "east").write_text(json.dumps(theirs))
    both = {"KUBECONFIG": f"{manager.kubeconfig}:{east}"}

    why = "raykueue", "why", "demo", "-n", "lab", "-o", "json"

    of_a_namesake = manager.kubectl(*why, env=both)
    assert json.loads(of_a_namesake.stdout)["remote"] == []
    assert "is not MultiKueue's copy" in of_a_namesake.stderr

    store.patch(worker, job, {"metadata": {"labels": {"kueue.x-k8s.io/multikueue-origin": "a"}}})
    ran = manager.kubectl(*why, env=both)
    [there] = json.loads(ran.stdout)["remote"]
    assert (there["cluster"], there["cause"]) == ("east", "LocalQueueMissing")
    assert "with a context named west" in ran.stderr
