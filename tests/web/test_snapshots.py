"""Pages of a snapshot, which can have any text in any field."""

import json
from urllib.parse import quote

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox.store import RECORDINGS
from tests.support.states import KINDS, NOW

MARKUP = "\"><img src=x class=planted>'&amp;"


def test_a_recorded_cluster_is_as_status_has_it(browser, serve, plugin):
    snapshot = "--snapshot", RECORDINGS / "running-0.19/cluster.json"
    browser.open(serve(*snapshot).at("/work"))
    assert {key: (row["state"], row.get("cause")) for key, row in browser.rows().items()} == {
        f"{item['kind']} {item['namespace']}/{item['name']}": (item["state"], item["cause"])
        for item in plugin("status", "-A", "--all-kinds", "--ray", *snapshot, "-o", "json").items
    }
    assert browser.text("#standing").startswith("Snapshot")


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
    header = {"format": 1, "capturedAt": NOW, "kinds": KINDS}
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps({"kind": "List", "raykueue": header, "items": objects}))
    ui, named = serve("--snapshot", path), quote(MARKUP, safe="")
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
