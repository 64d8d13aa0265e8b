"""Who gets a page, and who gets nothing."""

import signal
import subprocess
import sys

import pytest
import urllib3

from tests.support.sandbox.store import RECORDINGS

SNAPSHOT = "--snapshot", RECORDINGS / "example-0.19/cluster.json"


@pytest.fixture(scope="module")
def ui(serve):
    return serve(*SNAPSHOT)


def get(ui, path, method="GET", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return urllib3.request(method, f"http://127.0.0.1:{ui.port}{path}", headers=headers)


@pytest.fixture(scope="module")
def cookie(ui):
    given = urllib3.request("GET", ui.address).headers["Set-Cookie"]
    assert {"httponly", "samesite=strict"} <= set(given.lower().split("; "))
    return given.partition(";")[0]


@pytest.mark.parametrize(
    "path", ["/", "/work", "/usage.csv", "/static/ui.js", "/?token=é", "/?token="]
)
def test_nothing_is_served_without_the_token(ui, path):
    refused = get(ui, path)
    assert refused.status == 401
    assert b"vision" not in refused.data


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8080"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Sec_Fetch_Site": "same-origin"}, 200),
        ({"Sec_Fetch_Site": "same-site"}, 401),
        ({"Sec_Fetch_Site": "cross-site"}, 401),
    ],
)
def test_the_cookie_counts_only_from_its_own_pages(ui, cookie, headers, status):
    assert get(ui, "/work", Cookie=cookie, **headers).status == status


def test_it_only_reads(ui, cookie):
    assert get(ui, "/cohorts", "POST", Cookie=cookie).status == 405


def test_the_browser_runs_no_script_of_the_pages_own_and_forgets_the_token(browser, ui):
    browser.open(ui.address)
    assert "token" not in browser.current_url
    script = "const it = document.createElement('script'); it.text = 'document.title = 1';"
    browser.execute_script(f"{script} document.head.append(it);")
    assert browser.title == "Overview · raykueue"


def test_a_port_that_is_taken_is_named(ui, plugin):
    refused = plugin("ui", "--no-browser", f"--port={ui.port}", *SNAPSHOT)
    assert f"cannot listen on port {ui.port}" in refused.err


def test_the_address_comes_first_and_a_signal_stops_it_quietly(serve):
    own = serve(*SNAPSHOT)
    assert urllib3.request("GET", own.address).status == 200
    own.process.popen.send_signal(signal.SIGTERM)
    own.process.popen.wait(20)
    assert own.process.log.splitlines()[0] == own.address
    assert len(own.process.log.splitlines()) == 2


def test_other_commands_load_nothing_of_it():
    script = (
        "import sys; from kubectl_raykueue.main import run; run(sys.argv[1:]);"
        "web = {'fastapi', 'jinja2', 'uvicorn', 'kubectl_raykueue.web'} & sys.modules.keys();"
        "sys.exit(' '.join(web) or 0)"
    )
    subprocess.run([sys.executable, "-c", script, "status", "-A", *SNAPSHOT], check=True)
