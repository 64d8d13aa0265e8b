"""A page follows the cluster, leaves alone what its reader is using, and says when it is stale."""

import pytest

from tests.support import builders as b
from tests.support.sandbox import crds, store
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.processes import wait_for
from tests.support.sandbox.ui import Ui

TOP_OF = "return arguments[0].getBoundingClientRect().top"


@pytest.fixture(scope="module")
def plane(without_schemas):
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        yield plane


@pytest.fixture(scope="module")
def ui(plane):
    return Ui(plane.spawn)


@pytest.fixture
def submit(plane, request):
    """Makes a suspended RayCluster in a namespace that is the test's own."""
    namespace = request.node.name.replace("_", "-")[:40].strip("-")
    store.create(plane, b.namespace(namespace))

    def make(name):
        return store.create(plane, b.ray(name=name, namespace=namespace, suspend=True))

    make.namespace, make.page = namespace, f"/work?namespace={namespace}&sort=name"
    return make


def names(browser):
    return browser.texts("tbody .job")


def test_each_page_says_why_it_is_empty(browser, ui):
    for path, words in {
        "/work?q=nothing-has-this": "No work",
        "/history": "This cluster serves no history",
        "/queues": "There is no ClusterQueue",
        "/queues/lost": 'There is no ClusterQueue "lost"',
        "/work/default/RayJob/lost": "not found",
        "/cohorts": "There is no ClusterQueue and no Cohort",
        "/nodes": "There are no nodes",
        "/usage?since=whenever": "is not a duration",
        "/work?sort=colour": 'Sort is "colour"',
        "/elsewhere": "There is no such page",
    }.items():
        browser.open(ui.at(path))
        assert words in browser.text(), path


def test_the_row_under_the_pointer_stays_where_it_is(browser, ui, plane, submit):
    first, second = submit("b"), submit("d")
    browser.open(ui.at(submit.page))
    wait_for(lambda: names(browser) == ["b", "d"])
    row = browser.one("tbody tr:last-child")
    browser.point_at(row)
    top = browser.execute_script(TOP_OF, row)
    submit("a")
    store.delete(plane, first)
    store.delete(plane, second)
    wait_for(lambda: browser.texts("[data-gone] .job") == ["b", "d"] and "a" in names(browser))
    assert names(browser) == ["b", "d", "a"]
    assert browser.execute_script(TOP_OF, row) == top
    assert browser.one("#held").is_displayed()
    browser.point_away()
    wait_for(lambda: names(browser) == ["a"])


def test_the_focus_a_selection_and_the_scroll_outlast_an_update(browser, ui, submit):
    for number in range(30):
        submit(f"m{number:02}")
    browser.open(ui.at(submit.page))
    wait_for(lambda: len(names(browser)) == 30)
    browser.execute_script(
        """
        const links = document.querySelectorAll("tbody .job");
        links[8].focus();
        getSelection().selectAllChildren(links[10]);
        scrollTo(0, 400);
        """
    )
    submit("a")
    wait_for(lambda: "a" in names(browser))
    script = "return [document.activeElement.textContent, getSelection().toString(), scrollY]"
    assert browser.execute_script(script) == ["m08", "m10", 400]


def test_what_is_being_typed_outlasts_an_update(browser, ui, submit):
    browser.open(ui.at(submit.page))
    browser.press("/", "tr")
    submit("train")
    submit("other")
    wait_for(lambda: names(browser) == ["train"])
    browser.press("ain-2")
    submit("train-2")
    wait_for(lambda: names(browser) == ["train-2"])


def test_a_page_says_when_the_cluster_is_away_and_recovers(browser, ui, plane, submit):
    submit("before")
    browser.open(ui.at(submit.page))
    wait_for(lambda: names(browser) == ["before"])
    plane.api_server.kill()
    try:
        browser.until_it_says("What is shown is stale, as of", "#stale")
        assert (browser.text("#standing"), names(browser)) == ("Stale", ["before"])
    finally:
        plane.start_api_server()
    submit("later")
    wait_for(lambda: names(browser) == ["before", "later"])
    browser.until_it_says("Live", "#standing")
    assert browser.texts("#stale") == []


def test_a_page_says_when_its_own_server_has_stopped(browser, plane):
    own = Ui(plane.spawn)
    browser.open(own.address)
    assert not browser.one("#lost").is_displayed()
    own.process.kill()
    wait_for(browser.one("#lost").is_displayed)
