import pytest

from kubectl_raykueue.manifests.schemas import QUANTITY
from kubectl_raykueue.manifests.validation import schema_faults
from raykueue.k8s.faults import Code

ITEM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
FIELDS = {
    "size": {"anyOf": [{"type": "integer"}, {"type": "string"}], "pattern": QUANTITY},
    "count": {"type": "integer", "minimum": 0},
    "mode": {"enum": ["on"]},
    "items": {"type": "array", "items": ITEM, "x-kubernetes-list-map-keys": ["name"]},
}


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ({"size": 0.5}, Code.UNQUOTED_FRACTION),
        ({"count": 0.5}, Code.INVALID),
        ({"count": -1}, Code.OUT_OF_RANGE),
        ({"mode": "of"}, Code.NOT_SUPPORTED),
        ({"sise": 1}, Code.UNKNOWN_FIELD),
        ({"items": [{}]}, Code.REQUIRED),
        ({"items": [{"name": "a"}, {"name": "a"}]}, Code.DUPLICATE),
    ],
)
def test_a_fault_has_a_code(value, code):
    assert [fault.code for fault in schema_faults(value, {"properties": FIELDS})] == [code]


def test_a_value_that_is_not_supported_is_the_subject_of_its_fault():
    [fault] = schema_faults({"mode": "of"}, {"properties": FIELDS})
    assert fault.subject == "of"
