"""Loading and editing the snapshots in tests/cases."""

import yaml

from tests.support.sandbox.chart import ROOT

CASES = ROOT / "tests/cases"


def load(name):
    return yaml.load((CASES / name).read_text(), yaml.CSafeLoader)


def find(snapshot, kind, name=""):
    return next(
        obj for obj in snapshot["items"] if obj["kind"] == kind and name in obj["metadata"]["name"]
    )


def hide(snapshot, *kinds):
    snapshot["items"] = [obj for obj in snapshot["items"] if obj["kind"] not in kinds]
    snapshot["raykueue"]["kinds"] = [
        kind for kind in snapshot["raykueue"]["kinds"] if kind not in kinds
    ]
