import json
import pkgutil
import re
from importlib import import_module

from raykueue import rules
from raykueue.rules.registry import RULES
from tests.support.sandbox import chart

NAMES = [rule.name for rule in RULES]


def test_every_rule_that_is_declared_is_registered_once():
    modules = pkgutil.walk_packages(rules.__path__, f"{rules.__name__}.")
    declared = filter(None, (getattr(import_module(each.name), "RULE", None) for each in modules))
    assert sorted(rule.name for rule in declared) == sorted(set(NAMES)) == sorted(NAMES)


def test_the_charts_schema_is_written_from_the_registry():
    schema = chart.SCHEMA.read_text()
    assert schema == chart.with_modes(schema), "run make manifests"
    assert list(json.loads(schema)["properties"]["modes"]["properties"]) == ["default", *NAMES]


def test_the_docs_have_every_rule():
    headings = re.findall(r"^#+ .*", (chart.ROOT / "docs/rules.md").read_text(), re.M)
    assert [name for name in NAMES if f"`{name}`" not in " ".join(headings)] == []
