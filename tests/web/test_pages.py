"""Each page says what its command's JSON says, on the company's cluster."""

import csv
import json
import re
import shlex
from datetime import UTC, datetime
from io import StringIO
from urllib.parse import urlencode

import pytest
import urllib3
from selenium.webdriver import Keys

from tests.support import builders as b
from tests.support.company.cluster import company
from tests.support.company.today import DEAD_NODE, stray_pod
from tests.support.sandbox.processes import wait_for
from tests.support.sandbox.ui import Ui

VISIONS_GPUS = f"cq/vision:resourceGroups[0].flavors[h100].resources[{b.GPU}]"
PAGES = [
    "/",
    "/work",
    "/history",
    "/work/vision/RayCluster/augment",
    "/queues/vision",
    f"/cohorts?set={VISIONS_GPUS}.nominalQuota=40",
    "/nodes?drain=h100-a3",
    "/usage",
]


@pytest.fixture(scope="module")
def plane(without_schemas):
    with company() as plane:
        yield plane


@pytest.fixture(scope="module")
def ui(plane):
    ui = Ui(plane.spawn)
    wait_for(lambda: b"RayDemandUnmet" in urllib3.request("GET", ui.at("/")).data, "Ray's answers")
    yield ui
    assert "Traceback" not in ui.process.log


@pytest.fixture
def ask(plane, plugin):
    return lambda *words: plugin(*words, f"--kubeconfig={plane.kubeconfig}", "-o", "json").data


def key_of(item):
    return f"{item['kind']} {item['namespace']}/{item['name']}"


def names_in(items):
    return [item["name"] for item in items]


def is_about(words, start):
    """The page rounds up to the minute, and its forecast is a few seconds older."""
    at = datetime.fromisoformat(start["at"]).astimezone()
    hour, minute = map(int, words[-5:].split(":"))
    late = (60 * (hour - at.hour) + minute - at.minute + 1) % 1440
    return late <= 3 and words.split()[0] == {"bound": "by", "estimate": "about"}[start["kind"]]


def test_the_overview_has_the_worst_first(browser, ui, ask):
    browser.open(ui.at("/"))
    concerns = zip(browser.rows(".concerns > li"), browser.texts(".concerns .badge"), strict=True)
    assert list(concerns) == [
        (DEAD_NODE, "Dead node"),
        ("RayJob ads/ctr-model", "Stuck"),
        ("RayCluster search/tune-ranker", "Hung"),
        ("RayCluster language/notebook", "Idle"),
        ("Pod language/debug-shell", "Outside quota"),
        ("RayJob search/reindex", "Cannot start"),
        ("RayCluster vision/augment", "Underused"),
    ]
    assert ask("why", "ctr-model", "-n", "ads")["next"].split(" --kubeconfig")[0] in browser.text()
    assert browser.rows("#teams tbody tr") == {
        f"{queue['name']}/{gpus['flavor']}": {"held": gpus["used"], "own": gpus["nominal"]}
        | {"free": gpus["available"]}
        | ({"pending": str(queue["pending"])} if queue["pending"] else {})
        for queue in ask("cohorts", "--resource=gpu")["items"]
        if queue["kind"] == "ClusterQueue"
        for gpus in queue["resources"]
    }


def test_work_is_as_status_has_it(browser, ui, ask):
    browser.open(ui.at("/work"))
    rows, items = browser.rows(), ask("status", "-A", "--all-kinds", "--ray")["items"]
    assert rows.keys() == set(map(key_of, items))
    for item in items:
        row = rows[key_of(item)]
        assert (row["state"], row.get("cause")) == (item["state"], item["cause"])
        assert (row["queue"], row["owner"]) == (item["clusterQueue"], item["submittedBy"])
        assert (row["gpus"], row["position"]) == (
            item["requests"][b.GPU],
            str(item["position"] or ""),
        )
        assert bool(row["left"]) == bool(item["timeLimit"] and item["timeLimit"]["endsAt"])
    timed = [item for item in ask("queued", "-A")["items"] if item["expectedStart"]]
    assert {key for key, row in rows.items() if "start" in row} == set(map(key_of, timed))
    assert all(is_about(rows[key_of(item)]["start"], item["expectedStart"]) for item in timed)


def test_search_filter_and_order_are_kept_in_the_address(browser, ui):
    def listed():
        return browser.texts("tbody .job")

    browser.open(ui.at("/work?state=Queued"))
    browser.press("/", "vision")
    wait_for(lambda: listed() == ["release-eval", "label-sweep", "sweep-lr"])
    browser.one("th[data-key=gpu] a").send_keys(Keys.ENTER)
    wait_for(lambda: listed() == ["label-sweep", "sweep-lr", "release-eval"])
    assert browser.current_url.endswith("/work?q=vision&state=Queued&sort=gpu")
    browser.back()
    wait_for(lambda: listed()[0] == "release-eval")
    browser.forward()
    browser.refresh()
    assert listed() == ["label-sweep", "sweep-lr", "release-eval"]


def test_a_waiting_job_has_all_that_why_says(browser, ui, ask):
    browser.open(ui.at("/work/vision/RayJob/sweep-lr"))
    why, [fields] = ask("why", "sweep-lr", "-n", "vision"), browser.rows("main").values()
    assert (fields["cause"], fields["message"]) == (why["cause"], why["message"])
    assert (fields["position"], fields["preemption"]) == (
        str(why["position"]),
        why["cannotPreempt"],
    )
    assert fields["starts"].lower() == why["expectedStart"]["message"].lower() + "."
    for section, key in (("holders", "holders"), ("ahead", "ahead"), ("must-end", "mustEnd")):
        assert browser.texts(f"#{section} a") == names_in(why[key]) != []
    steps = [step.get("cause", step["type"]) for step in why["timeline"]]
    assert browser.texts("[data-field=step]") == steps
    browser.one("#preemptors a").click()
    browser.until_it_says("train-detector", "h1")


def test_a_running_job_has_its_pods_its_efficiency_and_its_output_as_it_comes(browser, ui, ask):
    browser.open(ui.at("/work/vision/RayCluster/augment"))
    assert list(browser.rows("#pods li")) == [
        "augment-head",
        "augment-worker-0",
        "augment-worker-1",
    ]
    [use] = ask("efficiency", "augment", "-n", "vision")["items"]
    assert (
        browser.texts("#efficiency .callout") == [each["message"] for each in use["advice"]] != []
    )
    last = browser.texts("[data-log] span")[-1]
    assert last.startswith("<Trainer> step")
    wait_for(lambda: last in browser.texts("[data-log] span")[:-1], "a new line")


@pytest.mark.parametrize("kind", ["RayCluster", "raycluster"])
def test_a_running_job_is_told_of_the_preemption_that_its_timeline_has(browser, ui, kind):
    browser.open(ui.at(f"/work/vision/{kind}/augment"))
    assert "preempted for release-eval, at about" in browser.text("[data-field=forecast]")
    assert browser.texts("#life .legend li")[-1] == "Until it is preempted, about"
    assert not re.search(r"`|\d\dT\d\d:", browser.text())


def test_a_deleted_job_has_its_page(browser, ui, ask):
    browser.open(ui.at("/history?state=Failed&q=vision"))
    failed = ask("history", "-n", "vision", "--state=Failed")["items"]
    assert list(browser.rows()) == [item["uid"] for item in failed]
    browser.one("tbody a").click()
    browser.until_it_says("Building the model", "#output")
    why = ask("why", failed[0]["name"], "-n", "vision")
    assert browser.texts("#title .badge") == ["Failed", "Deleted"]
    assert browser.text("[data-field=message]") == why["message"]


def test_the_timeline_has_the_past_the_present_and_the_forecast(browser, ui, ask):
    def drawn(name, marks):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map((it) => it.classList.value)"
        )
        return browser.execute_script(script, f".track[data-key$='/{name}'] {marks}")

    browser.open(ui.at("/queues/vision"))
    tracks = browser.rows(".track")
    for item in ask("queued", "-n", "vision")["items"]:
        assert is_about(tracks[key_of(item)]["start"], item["expectedStart"])
    [gpus] = ask("cohorts", "vision", "--resource=gpu")["items"][0]["resources"]
    [tiles] = browser.rows(".tiles").values()
    assert (tiles["held"], tiles["quota"]) == (gpus["used"], gpus["nominal"])
    assert drawn("segment-xl", "rect[rx]") == ["running", "bound"]
    assert drawn("train-detector", "rect[rx]") == ["running", "estimate"]
    assert drawn("sweep-lr", "rect[rx]") == ["lost", "estimate"]
    assert browser.texts(".track.over") != []
    assert browser.texts("#preemptions li > span") == [
        "sweep-lr was preempted for train-detector.",
        "augment would be preempted for release-eval.",
    ]
    for victim, cause in (("sweep-lr", "train-detector"), ("augment", "release-eval")):
        tip = browser.one(f".track[data-key$='/{victim}'] .shaft path").rect
        track = browser.one(f".track[data-key$='/{cause}']").rect
        assert track["y"] <= tip["y"] + tip["height"] / 2 <= track["y"] + track["height"]


def test_idle_work_is_drawn_so_since_ray_last_ran_anything(browser, ui):
    browser.open(ui.at("/queues/language"))
    [bar] = browser.texts(".track[data-key$='/notebook'] rect.idle")
    assert browser.texts(".track[data-key$='/notebook'] rect.running") == []
    assert "Held, but idle" in bar


def test_a_timeline_for_one_namespace_draws_no_other_work(browser, plane):
    own = Ui(plane.spawn, "-n", "language")
    browser.open(own.at("/queues/vision"))
    browser.until_it_says("holds 28 GPUs and has 3 jobs waiting", "#part")
    assert browser.texts(".track, .bands g") == []
    own.process.kill()


def test_a_change_to_a_quota_is_tried_and_its_patch_copied(browser, ui, ask, plane):
    browser.open(ui.at("/cohorts?change=cq/vision"))
    lines = browser.rows(".quota-line")
    assert lines["cq/vision on h100"] == {"used": "28", "subtree": "24", "balance": "Borrows 4"}
    assert lines["cq/language on h100"]["balance"] == "Offers 10"
    browser.one("[name=nominalQuota]").send_keys("36", Keys.ENTER)
    browser.one("#trial .command button").click()
    answer = ask("cohorts", f"--set={VISIONS_GPUS}.nominalQuota=36")
    assert browser.texts("#starts a") == names_in(answer["starts"]) != []
    assert browser.texts("#evicts a") == names_in(answer["evicts"]) != []
    copied = browser.execute_async_script("navigator.clipboard.readText().then(arguments[0])")
    patched = plane.kubectl(*shlex.split(copied)[1:], "--dry-run=server", "-o", "json").stdout
    [flavor] = json.loads(patched)["spec"]["resourceGroups"][0]["flavors"]
    assert {"name": b.GPU, "nominalQuota": 36, "borrowingLimit": 4} in flavor["resources"]


def tried(ui, **fields):
    form = {"change": "cq/vision", "flavor": "h100", "of": b.GPU, "try": 1}
    return ui.at(f"/cohorts?{urlencode(form | fields)}")


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("nominalQuota", "<b>lots", f"Own quota, {b.GPU} on h100: '<b>lots' is not a quantity"),
        ("weight", "1,5", "Weight: '1,5' is not a quantity"),
        ("weight", "-1", "Weight: a weight cannot be negative"),
        ("nominalQuota", "-4", "Own quota: Kueue refuses this"),
        ("lendingLimit", "99", "May lend: Kueue refuses this"),
    ],
)
def test_a_refused_change_has_the_reason_and_no_outcome(browser, ui, field, value, words):
    browser.open(tried(ui, **{field: value}))
    assert words in browser.text("#trial .callout")
    assert "would start" not in browser.text("#trial").lower()
    assert browser.texts("#trial .command") == []
    assert browser.one(f"[name={field}]").get_property("value") == value


def test_a_limit_is_removed_and_a_fraction_is_told_of(browser, ui, plane):
    browser.open(tried(ui, borrowingLimit="no limit", nominalQuota="24.5"))
    assert "takes 24.5 as 25" in browser.text("#trial .callout")
    command = shlex.split(browser.text("#trial .command code"))
    patched = json.loads(plane.kubectl(*command[1:], "--dry-run=server", "-o", "json").stdout)
    [flavor] = patched["spec"]["resourceGroups"][0]["flavors"]
    assert {"name": b.GPU, "nominalQuota": "24.5"} in flavor["resources"]


def test_nodes_and_the_cost_of_a_drain(browser, ui, ask):
    browser.open(ui.at("/nodes"))
    for node in ask("nodes")["items"]:
        cells = f"[data-key={node['name']}] .gpu"
        assert len(browser.texts(cells)) == int(node["allocatable"][b.GPU])
        assert len(browser.texts(f"{cells}.free")) == int(node["free"][b.GPU]) * node["ready"]
    browser.one("[data-key=h100-a3] a").send_keys(Keys.ENTER)
    browser.one("#drain li")
    drain = ask("simulate", "--drain=h100-a3")
    assert list(browser.rows("#drain .entries li")) == list(map(key_of, drain["items"]))
    lost = float(browser.text("[data-field=lost]").split()[0])
    assert lost == pytest.approx(drain["drain"]["lostGpuHours"], abs=0.2)
    assert browser.switch_to.active_element.text.startswith("h100-a3")
    browser.open(ui.at(f"/nodes?drain={stray_pod(datetime.now(UTC))['spec']['nodeName']}"))
    assert "debug-shell, until you add --force" in browser.text("#force")


def test_usage_and_its_downloads(browser, ui, ask):
    until = f"{datetime.now(UTC):%Y-%m-%dT%H:%M}"
    since = f"{datetime.fromtimestamp(datetime.now(UTC).timestamp() - 86400, UTC):%Y-%m-%dT%H:%M}"
    browser.open(ui.at(f"/usage?by=user&since={since}&until={until}"))
    items = ask("usage", "-A", "--by=user", f"--since={since}", f"--until={until}")["items"]
    assert {name: row["GPU-HOURS"] for name, row in browser.rows().items()} == {
        item["name"]: f"{item['gpuHours']:,.1f}" for item in items
    }
    assert browser.texts("th")[:5] == ["User", "Jobs", "GPU-hours", "CPU-hours", "Borrowed"]
    script = "return [...document.querySelectorAll('.charts img')].map((it) => it.naturalWidth > 0)"
    assert browser.execute_script(script) == [True] * (len(items) + 1)
    link = browser.one("a[download]").get_dom_attribute("href")
    sheet = csv.DictReader(StringIO(urllib3.request("GET", ui.at(link)).data.decode()))
    assert [float(row["gpuHours"]) for row in sheet] == [item["gpuHours"] for item in items]


def test_no_page_is_wider_than_a_phone(browser, ui):
    browser.resize(390, 800)
    try:
        for path in PAGES:
            browser.open(ui.at(path))
            widths = browser.execute_script(
                "return [document.body.scrollWidth, document.body.clientWidth]"
            )
            assert widths[0] == widths[1] <= 390, path
    finally:
        browser.resize(1360, 900)


def test_a_tenant_has_their_own_namespace_and_is_told_what_is_hidden(browser, plane, ask):
    flags = f"--kubeconfig={plane.write_kubeconfig(plane.tokens['tenant'])}", "-n", "vision"
    own = Ui(plane.spawn, *flags)
    browser.open(own.at("/work"))
    assert {key: (row["state"], row["position"]) for key, row in browser.rows().items()} == {
        key_of(item): (item["state"], str(item["position"] or ""))
        for item in ask("status", "-n", "vision")["items"]
    }
    assert "No start can be given where other work" in browser.text()
    assert browser.texts(".top nav a") == ["Overview", "Work", "Queues", "Usage"]
    for path, words in {
        "/queues/language": "ClusterQueues cannot be read here",
        "/": "Nodes cannot be read here",
        "/queues/vision": "sweep-lr was preempted for train-detector",
        "/work/vision/RayJob/sweep-lr": "No time can be given, as other work",
        "/work/ads/RayJob/ctr-model": "you lack the right",
        "/cohorts": "you lack the right",
        "/nodes": "you lack the right",
        "/usage": "in namespace vision",
    }.items():
        browser.open(own.at(path))
        assert words in browser.text(), path
        assert not re.search("finetune-7b|reranker|bid-replay", browser.page_source)
    own.process.kill()
    assert "Traceback" not in own.process.log
