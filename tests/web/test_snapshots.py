"""Pages of a snapshot, which can have any text in any field."""

import json
from pathlib import Path
from urllib.parse import quote

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox.store import RECORDINGS
from tests.support.states import KINDS, NOW

CASES = Path(__file__).parents[1] / "cases"
MARKUP = "\"><img src=x class=planted>'&amp;"


def snapshot_of(objects, folder):
    header = {"format": 1, "capturedAt": NOW, "kinds": KINDS}
    path = folder / "cluster.json"
    path.write_text(json.dumps({"kind": "List", "raykueue": header, "items": objects}))
    return path


def test_a_recorded_cluster_is_as_status_has_it(browser, serve, plugin):
    snapshot = "--snapshot", RECORDINGS / "running-0.19/cluster.json"
    browser.open(serve(*snapshot).at("/work"))
    assert {key: (row["state"], row.get("cause")) for key, row in browser.rows().items()} == {
        f"{item['kind']} {item['namespace']}/{item['name']}": (item["state"], item["cause"])
        for item in plugin("status", "-A", "--all-kinds", "--ray", *snapshot, "-o", "json").items
    }
    assert browser.text("#standing").startswith("Snapshot")


def test_racks_are_of_the_flavor_that_has_a_topology(browser, serve, tmp_path):
    levels = {"levels": [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]}
    version, labels = "kueue.x-k8s.io/v1beta2", {"nodeLabels": {"gpu": "a100"}}
    objects = [
        b.make(version, "Topology", "racks") | {"spec": levels},
        b.make(version, "ResourceFlavor", "a100") | {"spec": labels},
        b.make(version, "ResourceFlavor", "tas") | {"spec": labels | {"topologyName": "racks"}},
        *(b.node(f"n{n}", {b.GPU: 4}, {"gpu": "a100", "rack": f"r{n}"}) for n in (0, 1)),
    ]
    browser.open(serve("--snapshot", snapshot_of(objects, tmp_path)).at("/nodes"))
    assert browser.texts(".rack h3") == ["r0 tas", "r1 tas"]


def test_a_track_has_the_gpus_of_all_its_replicas(browser, serve):
    browser.open(serve("--snapshot", CASES / "real/mixed.json").at("/queues/team-c"))
    assert browser.text(".track[data-key$='/infer'] small") == "2 GPUs"


def test_the_track_of_stuck_work_has_its_cause(browser, serve):
    browser.open(serve("--snapshot", CASES / "nodes/worker-node-lost.json").at("/queues/team-a"))
    assert browser.texts(".track[data-key$='/plain'] .fault") == ["NodeLost"]


def test_a_queue_that_admits_nothing_could_start_nothing(browser, serve):
    browser.open(serve("--snapshot", RECORDINGS / "stuck-0.19/cluster.json").at("/queues"))
    rows = browser.rows("#teams tbody tr")
    stopped = [row for key, row in rows.items() if key.startswith(("delta-cq/", "evals-cq/"))]
    assert [row["free"] for row in stopped] == ["0", "0"]


def test_names_and_messages_stay_text(browser, serve, tmp_path):
    said = {"conditions": [b.condition("QuotaReserved", "False", "Pending", f"{MARKUP}\u202e")]}
    running = s.running(f"a{MARKUP}", MARKUP, 2, annotations={"raykueue.io/submitted-by": MARKUP})
    pod = b.ray_pod(running[0], MARKUP, requests={b.GPU: "2"}, nodeName=MARKUP)
    objects = [
        *s.basics(),
        *s.team(MARKUP, 2),
        *running,
        *s.waiting(f"b/{MARKUP}", MARKUP, 9, status=said),
        b.node(MARKUP, {b.GPU: 4}, {"topology.kubernetes.io/zone": MARKUP}),
        pod,
    ]
    ui, named = serve("--snapshot", snapshot_of(objects, tmp_path)), quote(MARKUP, safe="")
    for page in (
        "/",
        f"/work?q={quote(MARKUP[:6])}",
        f"/queues/{named}",
        f"/cohorts?set=cq/{named}:fairSharing.weight=2",
        f"/nodes?drain={named}",
        "/usage",
        f"/work?sort={named}",
        f"/work/{named}/RayCluster/a{named}",
        f"/work/{named}/RayCluster/b%2F{named}",
    ):
        browser.open(ui.at(page))
        assert "<img src=x" in browser.text(), page
        assert browser.texts(".planted") == [], page
    assert "\\u202e" in browser.text("#why")
    assert "Traceback" not in ui.process.log
