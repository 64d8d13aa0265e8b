"""Every command, flag and JSON field of each release, as that release itself reported them."""

import json

import pytest

from kubectl_raykueue.cli.definitions import cli
from raykueue_dashboard.main import serve as controller
from raykueue_webhook.main import serve as webhook
from tests.support.sandbox.chart import ROOT

RELEASES = [json.loads(path.read_text()) for path in sorted((ROOT / "tests/released").iterdir())]
COMMANDS = {
    **cli.commands,
    "raykueue-webhook": webhook,
    "raykueue-dashboard-controller": controller,
}
# Their keys are names of resources.
MAPS = (".requests", ".usage", ".flavors")


def fields(value, path=""):
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")} or {f"{path}[]"}
    if isinstance(value, dict) and not path.endswith(MAPS):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    return {f"{path}: {type(value).__name__}"}


@pytest.mark.parametrize(
    ("name", "flags"), [item for each in RELEASES for item in each["flags"].items()]
)
def test_every_flag_stays_with_its_choices(name, flags):
    today = {
        flag: set(getattr(option.type, "choices", ()))
        for option in COMMANDS[name].params
        for flag in option.opts
    }
    for flag, *choices in map(str.split, flags):
        assert today[flag] >= set(choices)


@pytest.mark.parametrize(
    ("command", "released"), [item for each in RELEASES for item in each["json"].items()]
)
def test_every_json_field_stays_with_its_type(plugin, monkeypatch, command, released):
    monkeypatch.chdir(ROOT)
    today = fields(plugin(*command.split(), "-o", "json").data)
    # A corrected answer may leave a list of texts empty.
    assert {each for each in released if each.replace("[]: str", "[]") not in today} <= today
